version: 1
description: A node's last pod leaves while its cheaper replacement boots. The node still waits for consolidateAfter.
catalogue: {machines: [c5a.large, c5a.2xlarge], zones: [a], instances: [{pool: default, machine: c5a.2xlarge}]}
setup:
  - apply: {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: default}, spec: {disruption: {consolidateAfter: 5m}}}
steps:
  - deploy: {name: web, replicas: 1, requests: {cpu: 200m}}
  - expect: {pools: {default: {instances: 2, ready: 1}}, within: 6m}
  - scale: {deployment: web, replicas: 0}
  - hold: {pools: {default: {instances: 2}}, pods: {evicted: 0}, for: 4m}
  - expect: {pools: {default: {instances: 0}}, pods: {running: 0}, within: 5m}
