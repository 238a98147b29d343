version: 1
name: kube-api-drain-outlasts-errors
description: The first evictions fail with a server error. The node is drained and removed all the same.
features: [drain]
timers: {unneeded: 0.5 unneeded}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
faults:
  - {kind: api-error, call: kubernetes, resource: pods/eviction, count: 2}
setup:
  # One pod on each node; they would fit together.
  - deploy: {name: web, replicas: 2, requests: {cpu: 600m}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - expect:
      groups: {lab: {target: 1, terminated: 1, launched: 0}}
      pods: {running: 2, evicted: 1}
      within: 3 unneeded + 2 backoff + 20 scan
