version: 1
name: boot-longer-than-default-timeout
description: The provisioning timeout is set to twice the usual, and a boot takes longer than the usual. The configured timeout is the one that applies.
source: https://github.com/kubernetes-sigs/karpenter/issues/357
timers: {provision: 2 provision}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
faults:
  - {kind: slow-boot, delay: 0.67 provision}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect:
      groups: {lab: {target: 2, launched: 1, terminated: 0, peak: 2}}
      pods: {running: 2}
      within: 0.67 provision + 10 scan
