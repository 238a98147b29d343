version: 1
name: unregistered-instance-at-minimum
description: A group at its minimum holds an instance that never registers. It is replaced, though the target cannot fall.
source: https://github.com/kubernetes/autoscaler/issues/803
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 2, max: 5}
setup:
  - fault: {kind: never-registers, count: 1}
  - fault: {kind: external-resize, by: 1}
  - group: {name: lab, min: 3}
steps:
  - expect:
      groups: {lab: {target: 3, ready: 3, instances: 3, terminated: 1, originals: 2}}
      within: provision + backoff + 2 boot + 10 scan
