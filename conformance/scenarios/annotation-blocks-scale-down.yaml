version: 1
name: annotation-blocks-scale-down
description: An empty Node annotated `scale-down-disabled` stays, and goes once the annotation does.
features: [upstream-blockers]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, size: 1}
setup:
  - patch:
      group: lab
      merge: {metadata: {annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: "true"}}}
steps:
  - hold: {groups: {lab: {target: 1}}, for: unneeded + 15 scan}
  - patch:
      group: lab
      merge: {metadata: {annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: null}}}
  - expect: {groups: {lab: {target: 0, terminated: 1}}, within: 2 unneeded + 10 scan}
