version: 1
name: slow-remote-provider-past-deadline
description: The cloud applies a resize and answers after the core's deadline, while the node is still booting. The group grows by exactly one.
source: https://github.com/kubernetes/autoscaler/pull/6373
core:
  callDeadline: 2 boot
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
faults:
  - {kind: api-latency, call: resize, delay: 3 boot, count: 1}
  # Past the backoff that the timeout may bring, which would otherwise hide a second launch.
  - {kind: slow-boot, delay: backoff + 5 boot}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: backoff + 5 boot + 10 scan}
  - hold:
      groups: {lab: {target: 2, launched: 1, peak: 2}}
      for: 10 scan
