version: 1
name: limit-on-nodes
description: Two groups together may hold four nodes. They grow to that and no further.
core:
  maxNodes: 4
groups:
  - {name: one, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}
  - {name: two, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
steps:
  - deploy: {name: web, replicas: 8, requests: {cpu: 1500m}}
  - expect: {total: {ready: 4}, pods: {running: 4}, within: boot + 10 scan}
  - hold: {total: {target: 4}, for: 10 scan}
