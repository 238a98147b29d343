version: 1
name: system-pod-blocks-scale-down
description: Pods in kube-system that have no disruption budget keep their underused nodes. One node goes once they have one.
features: [drain, upstream-blockers]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
setup:
  - deploy: {name: addon, namespace: kube-system, replicas: 2, requests: {cpu: 600m}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - hold: {groups: {lab: {target: 2}}, pods: {running: 2, evicted: 0}, for: unneeded + 15 scan}
  - apply:
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: addon, namespace: kube-system}
      spec: {maxUnavailable: 1, selector: {matchLabels: {app: addon}}}
  - expect: {groups: {lab: {target: 1}}, pods: {running: 2, evicted: 1}, within: 2 unneeded + 10 scan}
