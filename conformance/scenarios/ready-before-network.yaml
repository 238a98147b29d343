version: 1
name: ready-before-network
description: A node is slow to register, and then Ready with its network unavailable. It still counts as on its way, so the target rises by exactly one.
source: https://github.com/kubernetes/kubernetes/issues/43709
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
faults:
  - {kind: slow-boot, delay: 5 boot}
  - {kind: late-network, delay: 2 boot}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect:
      groups: {lab: {target: 2, launched: 1, peak: 2}}
      pods: {running: 2}
      within: 7 boot + 10 scan
