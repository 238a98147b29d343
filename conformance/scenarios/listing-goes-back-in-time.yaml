version: 1
name: listing-goes-back-in-time
description: The reply to a launch is lost, one listing shows its machines, and later ones lag and do not. The core does not launch them again.
catalogue: {machines: [c5a.large], zones: [a]}
setup:
  - apply:
      apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata: {name: default}
      spec:
        limits: {cpu: 6}
        template:
          spec:
            requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
faults:
  - {kind: lost-reply, call: resize}
steps:
  - fault: {kind: stale-read, count: 1, delay: 3 scan}
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - wait: 4 scan
  - fault: {kind: stale-read, for: 2 boot, delay: 6 scan}
  - expect: {pods: {running: 2}, within: backoff + 2 boot + 10 scan}
  - hold: {pools: {default: {launched: 2}}, for: 10 scan}
