version: 1
name: crash-between-launch-and-record-in-a-pool
description: The core is killed after the cloud has launched its instance and before the reply. That instance runs the pod, and no other is launched.
source: https://github.com/kubernetes-sigs/karpenter/issues/1448
catalogue:
  machines: [m5a.large]
faults:
  - {kind: api-latency, call: resize, count: 1}
  - {kind: restart-core, afterCall: resize}
  - {kind: slow-boot, delay: 4 boot}
setup:
  - apply: on-demand-pool.yaml
steps:
  - deploy: {name: web, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: 4 boot + 10 scan}
  - expect:
      pools: {default: {ready: 1, instances: 1, launched: 1}}
      pods: {running: 1}
      within: unneeded + 4 boot + 10 scan
