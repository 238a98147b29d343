version: 1
description: A pool must have two types to choose among. A pod that fits only one gets no node, and a small pod does.
catalogue: {machines: [c5a.large, m5a.large], zones: [a]}
setup:
  - apply: {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: default}, spec: {template: {spec: {requirements: [{key: node.kubernetes.io/instance-type, operator: Exists, minValues: 2}]}}}}
steps:
  - deploy: {name: large, requests: {memory: 5Gi}}
  - hold: {pools: {default: {launched: 0}}, for: 10 scan}
  - scale: {deployment: large, replicas: 0}
  - deploy: {name: small, requests: {memory: 1Gi}}
  - expect: {pods: {running: 1}, within: boot + 10 scan}
