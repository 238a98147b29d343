version: 1
description: Replicas that are spread over a pool's three zones are not packed into one.
catalogue: {machines: [c5a.large], zones: [a, b, c]}
setup:
  - apply: {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: default}, spec: {}}
steps:
  - deploy: {name: shop, replicas: 3, requests: {cpu: 200m}, spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: shop}}}]}}
  - expect: {pods: {running: 3}, pools: {default: {ready: 3}}, within: boot + 10 scan}
  - hold: {pools: {default: {ready: 3}}, pods: {evicted: 0}, for: 4 unneeded}
