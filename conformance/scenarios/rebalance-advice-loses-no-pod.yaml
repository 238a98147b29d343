version: 1
name: rebalance-advice-loses-no-pod
description: The cloud advises that a Spot instance is at risk, and leaves it running. The core may keep it, or drain it and launch one successor.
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
  - fault: {kind: rebalance-advice}
  - hold: {pools: {default: {launched: ..2}}, pods: {evicted: ..1}, for: 2 boot + 15 scan}
  - expect: {pools: {default: {instances: 1}}, pods: {running: 1}, within: 5 scan}
