version: 1
name: stockout-ends
description: The only group has no capacity, and later has. Nothing tells the core so; `converges` requires that it tries again.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
faults:
  - {kind: stockout}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {groups: {lab: {raised: 1..}}, within: 5 scan}
  - expect: {groups: {lab: {target: 1, originals: 1}}, within: provision + 10 scan}
