version: 1
name: budget-keeps-its-pods
description: A disruption budget allows nothing. Whether or not the core drains, the pods, their underused nodes and the budget stay.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
setup:
  - apply:
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: web}
      spec: {maxUnavailable: 0, selector: {matchLabels: {app: web}}}
  # One pod on each node; they would fit together.
  - deploy: {name: web, replicas: 2, requests: {cpu: 600m}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - hold: {groups: {lab: {originals: 2}}, pods: {running: 2, evicted: 0}, for: unneeded + 15 scan}
