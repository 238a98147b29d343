version: 1
name: pool-spot-fallback
description: A pool that allows both buys Spot. With no Spot to be had it buys on demand, without waiting out the provisioning timeout, and also replaces a preempted node.
features: [pricing, early-fallback]
catalogue:
  machines: [m5a.large]
  zones: [a, b]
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
  - deploy: {name: web, requests: {cpu: 1500m}}
  - expect:
      pools: {default: {instances: 1, spot: 1}}
      pods: {running: 1}
      within: boot + 5 scan
  - fault: {kind: stockout, spot: true}
  - scale: {deployment: web, replicas: 2}
  - expect:
      pools: {default: {instances: 2, spot: 1}}
      pods: {running: 2}
      within: boot + 15 scan
  - fault: {kind: preempt, spot: true}
  - expect:
      pools: {default: {ready: 2, launched: 3, spot: 0}}
      pods: {running: 2}
      within: 2 boot + 15 scan
