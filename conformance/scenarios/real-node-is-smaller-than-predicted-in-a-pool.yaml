version: 1
name: real-node-is-smaller-than-predicted-in-a-pool
description: Real nodes have 5% less memory than predicted, so the pod that one was launched for never fits. Launches of that type stop after a few, the pod gets a larger one or stays pending, and the useless nodes go.
source: https://github.com/aws/karpenter-provider-aws/issues/7060
catalogue:
  machines: [m5a.large, r5a.large]
faults:
  - {kind: template-drift, machine: m5a.large}
# A core that predicts with more caution buys the larger type at once.
faultsMayMiss: true
setup:
  - apply: on-demand-pool.yaml
steps:
  # An m5a.large is predicted to offer about 6900Mi, and offers 6714Mi.
  - deploy: {name: web, requests: {memory: 6800Mi}}
  - expect: {pools: {default: {ready: 1..}}, within: boot + 5 scan}
  - hold:
      pools: {default: {launched: 1..4}}
      for: 2 unneeded + 2 boot
  - expect:
      anyOf:
        - {pools: {default: {launched: 1..4, instances: 1, machines: {r5a.large: 1}}}, pods: {running: 1}}
        - {pools: {default: {launched: 1..3, instances: 0}}, pods: {pending: 1}}
      within: unneeded + boot + 10 scan
