version: 1
name: leader-loses-its-lease
description: The leader loses its Lease with a scale-up in flight. It writes no more, and whoever leads next does not order the nodes again.
source: https://github.com/kubernetes/autoscaler/issues/1653
core:
  replicas: 2
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 8}
faults:
  - {kind: lose-lease, afterCall: resize}
  # The nodes are still on their way when the next term begins.
  - {kind: slow-boot, delay: 0.9 provision}
steps:
  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}}
  - expect:
      groups: {lab: {target: 3, ready: 3, launched: 2, peak: 3}}
      pods: {running: 3}
      within: provision + 20 scan
