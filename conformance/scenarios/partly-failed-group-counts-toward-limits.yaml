version: 1
description: One of two launches fails while the other still boots. The booting one counts toward the limit when another group grows.
core:
  maxNodes: 3
  priorities: [first, second]
groups:
  - {name: first, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
  - {name: second, machine: {cpu: 2, memory: 8Gi}, max: 5}
faults:
  - {kind: stockout, group: first, count: 1}
  - {kind: slow-boot, group: first, delay: 5 boot}
# Some clouds fail a whole increase, and then nothing of it boots.
faultsMayMiss: true
steps:
  - deploy: {name: web, replicas: 4, requests: {cpu: 1500m}}
  - expect: {total: {ready: 3}, pods: {running: 3}, within: provision + backoff + 6 boot + 10 scan}
