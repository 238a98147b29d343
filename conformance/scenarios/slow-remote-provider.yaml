version: 1
name: slow-remote-provider
description: The cloud is slow to answer a resize, but within the core's deadline. The group grows by exactly one.
source: https://github.com/kubernetes/autoscaler/pull/6373
core:
  callDeadline: 2 boot
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
faults:
  - {kind: api-latency, call: resize, delay: 0.8 boot}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: 2 boot + 5 scan}
  - hold:
      groups: {lab: {target: 2, launched: 1, peak: 2}}
      for: 10 scan
