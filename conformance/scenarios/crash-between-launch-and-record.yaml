version: 1
name: crash-between-launch-and-record
description: The core is killed after the cloud has taken its resize and before the reply. Its successor finds the instance and launches no other.
source: https://github.com/kubernetes-sigs/karpenter/issues/1448
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 5, labels: {pool: lab}}
faults:
  - {kind: api-latency, call: resize, count: 1}
  - {kind: restart-core, afterCall: resize}
  - {kind: slow-boot, delay: 4 boot}
steps:
  - deploy: {name: web, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - expect: {pods: {running: 1}, within: 4 boot + 10 scan}
  - expect:
      groups: {lab: {target: 1, ready: 1, instances: 1, launched: 1}}
      pods: {running: 1}
      within: unneeded + 4 boot + 10 scan
