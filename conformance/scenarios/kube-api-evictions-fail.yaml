version: 1
name: kube-api-evictions-fail
description: Every eviction fails with a server error. The core does not delete the pod or end its node instead.
timers: {unneeded: 0.5 unneeded}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
faults:
  - {kind: api-error, call: kubernetes, resource: pods/eviction}
# A core that does not drain evicts nothing.
faultsMayMiss: true
setup:
  # One pod on each node; they would fit together.
  - deploy: {name: web, replicas: 2, requests: {cpu: 600m}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - hold: {groups: {lab: {originals: 2}}, pods: {running: 2}, for: unneeded + 30 scan}
