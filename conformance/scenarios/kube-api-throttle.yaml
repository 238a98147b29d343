version: 1
name: kube-api-throttle
description: Kubernetes refuses new requests and says how long to wait. The core neither hammers it nor ends a node that it could not close, and catches up afterwards.
timers: {unneeded: 0.5 unneeded}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
  - {name: batch, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: batch}}
setup:
  - deploy: {name: web, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: 5 scan}
steps:
  - wait: 3 scan
  - fault: {id: trouble, kind: throttle, call: kubernetes, retryAfter: 2 scan}
  - deploy: {name: job, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: batch}}}
  # The empty node's time comes, but the core can neither close it nor look at its pods.
  - hold: {groups: {lab: {originals: 2}, batch: {peak: ..1}}, for: unneeded + 10 scan}
  - lift: trouble
  - expect:
      groups: {lab: {target: 1, terminated: 1}, batch: {ready: 1, peak: 1}}
      pods: {running: 2, evicted: 0}
      within: backoff + 2 unneeded + boot + 20 scan
