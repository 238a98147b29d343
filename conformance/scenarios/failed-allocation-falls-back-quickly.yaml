version: 1
name: failed-allocation-falls-back-quickly
description: The preferred group accepts a resize and then fails to allocate. The second grows well before the timeout, and the first loses its failed instances and keeps its busy one.
source: https://github.com/kubernetes/autoscaler/pull/5548
features: [give-back, early-fallback]
core:
  priorities: [first, second]
groups:
  - {name: first, machine: {cpu: 2, memory: 8Gi}, max: 5, size: 1, zones: [a]}
  - {name: second, machine: {cpu: 2, memory: 8Gi}, max: 5, zones: [b]}
faults:
  - {kind: stockout, zone: a}
steps:
  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}}
  - expect:
      groups: {first: {target: 1, instances: 1, originals: 1}, second: {target: 2, ready: 2}}
      pods: {running: 3}
      within: boot + 0.4 provision
