version: 1
name: budget-blocks-scale-down
description: A disruption budget that allows nothing keeps an underused node, which goes once the budget is deleted.
features: [drain]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
setup:
  - apply: &budget
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: web}
      spec: {maxUnavailable: 0, selector: {matchLabels: {app: web}}}
  # One pod on each node; they would fit together.
  - deploy: {name: web, replicas: 2, requests: {cpu: 600m}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - hold:
      groups: {lab: {target: 2, terminated: 0}}
      pods: {running: 2, evicted: 0}
      for: 2 unneeded
  - delete: *budget
  - expect:
      groups: {lab: {target: 1, terminated: 1}}
      pods: {running: 2, evicted: 1}
      within: 2 unneeded + 10 scan
