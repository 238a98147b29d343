version: 1
name: spot-interruption-is-heeded
description: The cloud gives notice of a Spot interruption. The pod is evicted and its next node is asked for before the instance is taken back.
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
              - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
steps:
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: boot + 5 scan}
  - fault: {kind: spot-interruption, delay: boot + 6 scan}
  - expect:
      pools: {default: {launched: 2}}
      pods: {evicted: 1}
      within: 5 scan
  - expect:
      pools: {default: {instances: 1, launched: 2}}
      pods: {running: 1}
      within: 2 boot + 10 scan
