version: 1
name: small-pods-share-one-node
description: Ten small pods fit on one node, and get one.
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 12, labels: {pool: lab}}
steps:
  - deploy: {name: web, replicas: 10, requests: {cpu: 100m}, spec: {nodeSelector: {pool: lab}}}
  - expect: {groups: {lab: {ready: 1, peak: 1}}, pods: {running: 10}, within: boot + 5 scan}
