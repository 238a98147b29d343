version: 1
name: maintenance-is-heeded-within-a-budget
description: Both instances are to be powered off for maintenance. Both are replaced in time, and the disruption budget keeps one pod running throughout.
features: [interruptions]
catalogue:
  machines: [m5a.large]
setup:
  - apply:
      apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata: {name: default}
      spec:
        template:
          spec:
            requirements:
              - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
  - apply:
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: web}
      spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: boot + 5 scan}
  - fault: {kind: maintenance, count: 2, delay: provision}
  - hold: {pods: {running: 1..}, for: 3 boot + 15 scan}
  - expect:
      pools: {default: {instances: 2, launched: 4, terminated: 2}}
      pods: {running: 2, evicted: 2}
      within: 5 scan
