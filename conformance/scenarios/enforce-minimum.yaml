version: 1
name: enforce-minimum
description: A group's minimum is raised above its size, with no pod pending. The group grows to it.
clouds: [azure, gce, clusterapi]
core:
  enforceMinimum: true
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
steps:
  - wait: 3 scan
  # AWS would raise the target by itself.
  - group: {name: lab, min: 3}
  - expect: {groups: {lab: {ready: 3, peak: 3, raised: 1..}}, within: 2 boot + 10 scan}
