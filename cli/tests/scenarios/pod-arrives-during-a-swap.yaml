version: 1
description: A node gains a pod while its cheaper replacement boots. It waits for consolidateAfter, and then the swap is completed.
catalogue: {machines: [c5a.large, c5a.2xlarge], zones: [a], instances: [{pool: default, machine: c5a.2xlarge}]}
setup:
  - apply: {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: default}, spec: {disruption: {consolidateAfter: 5m}}}
steps:
  - deploy: {name: web, replicas: 1, requests: {cpu: 200m}}
  - expect: {pools: {default: {instances: 2, ready: 1}}, within: 6m}
  - scale: {deployment: web, replicas: 2}
  - hold: {pools: {default: {instances: 2}}, pods: {evicted: 0}, for: 4m}
  - expect: {pools: {default: {instances: 1}}, pods: {running: 2}, within: 5m}
