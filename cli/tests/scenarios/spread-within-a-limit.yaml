version: 1
description: A pool's limit allows one node. Replicas that would spread over three zones all run on it.
catalogue: {machines: [c5a.large], zones: [a, b, c]}
setup:
  - apply: {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: default}, spec: {limits: {cpu: 2}}}
steps:
  - deploy: {name: shop, replicas: 3, requests: {cpu: 200m}, spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: shop}}}]}}
  - expect: {pods: {running: 3}, pools: {default: {launched: 1}}, within: boot + 10 scan}
