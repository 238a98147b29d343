version: 1
name: preferred-group-is-out-of-stock
description: The preferred group has no capacity. The pod runs in the other one, at the latest after the provisioning timeout.
timers: {provision: 0.5 provision}
core:
  priorities: [preferred, other]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: preferred, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}}
  - {name: other, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}}
faults:
  - {kind: stockout, group: preferred}
steps:
  - deploy: {name: web, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - expect: {groups: {other: {ready: 1, peak: 1}}, pods: {running: 1}, within: provision + boot + 10 scan}
