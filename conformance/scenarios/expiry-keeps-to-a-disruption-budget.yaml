version: 1
name: expiry-keeps-to-a-disruption-budget
description: Two nodes expire at the same time. Both are replaced, and the disruption budget keeps one pod running throughout.
features: [expiry]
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
            expireAfter: 10m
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
  - hold: {pools: {default: {launched: 2}}, pods: {evicted: 0}, for: 7m}
  - hold: {pods: {running: 1..}, for: 2m + 3 boot + 10 scan}
  - expect:
      pools: {default: {instances: 2, launched: 4, terminated: 2}}
      pods: {running: 2, evicted: 2}
      within: 5 scan
