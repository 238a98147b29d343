version: 1
name: stockout-ends
description: The only group has no capacity, and later has. Nothing tells the core so; `converges` requires that the pod runs in the end.
timers: {provision: 0.5 provision}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
faults:
  - {kind: stockout}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {groups: {lab: {raised: 1..}}, pods: {running: 1}, within: 5 scan}
  # Past the timeout, by which a core has given the place back or left it for the group to retry.
  - hold: {groups: {lab: {originals: 1}}, pods: {running: 1}, for: provision + 10 scan}
