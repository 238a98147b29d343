version: 1
name: stockout-is-given-back
description: The only group has no capacity. Its target returns to what runs, and the busy node is not the one to go.
features: [give-back]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
faults:
  - {kind: stockout}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {groups: {lab: {raised: 1..}}, within: 5 scan}
  - expect: {groups: {lab: {target: 1, originals: 1}}, within: provision + 10 scan}
