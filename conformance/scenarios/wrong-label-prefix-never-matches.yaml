version: 1
name: wrong-label-prefix-never-matches
description: A NodePool asks for a label under EKS Auto Mode's prefix, which says nothing of a machine here. The core launches nothing, or takes it for a label of the pool's own. With Karpenter's prefix the next pod gets the type that is asked for.
machines:
  # Prices in Tokyo, and what EKS Auto Mode leaves to pods.
  - {name: c5a.large, cpu: 2, memory: 4Gi, price: 0.096, allocatableMemory: 3105Mi}
  - {name: m5a.large, cpu: 2, memory: 8Gi, price: 0.112}
  - {name: r5a.large, cpu: 2, memory: 16Gi, price: 0.137}
  - {name: c5a.xlarge, cpu: 4, memory: 8Gi, price: 0.192, allocatableMemory: 6769Mi}
catalogue:
  machines: [c5a.large, m5a.large, r5a.large, c5a.xlarge]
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
              - {key: eks.amazonaws.com/instance-category, operator: In, values: [m]}
steps:
  - deploy: {name: web, requests: {cpu: 1000m, memory: 1000Mi}}
  - hold: {pools: {default: {peak: ..1, machines: {m5a.large: 0}}}, for: boot + 10 scan}
  - apply:
      apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata: {name: default}
      spec:
        template:
          spec:
            requirements:
              - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
              - {key: karpenter.k8s.aws/instance-category, operator: In, values: [m]}
  - deploy: {name: next, requests: {cpu: 1500m, memory: 1000Mi}}
  # The first node, its successor now that it has drifted, and one for the next pod.
  - expect:
      pools: {default: {launched: 1..3, machines: {m5a.large: 1..2}}}
      pods: {running: 2}
      within: 2 boot + 10 scan
