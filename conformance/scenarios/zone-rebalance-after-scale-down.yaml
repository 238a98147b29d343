version: 1
name: zone-rebalance-after-scale-down
description: Removing two idle nodes leaves the zones uneven, and the cloud may move a busy instance. The pods run again and the group settles without churn.
source: https://github.com/kubernetes/autoscaler/issues/1744
clouds: [aws]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 8, size: 6, zones: [a, b]}
faults:
  - {kind: rebalance}
# A core may suspend AZRebalance while it removes nodes.
faultsMayMiss: true
setup:
  - deploy: {name: batch, replicas: 2, requests: {cpu: 1500m}, spec: {nodeSelector: {topology.kubernetes.io/zone: us-east-1b}}}
  - expect: {pods: {running: 2}, within: 5 scan}
  - deploy: {name: web, replicas: 4, requests: {cpu: 1500m}}
  - expect: {pods: {running: 6}, within: 5 scan}
steps:
  - scale: {deployment: batch, replicas: 0}
  - expect:
      groups: {lab: {target: 4, terminated: 2..}}
      within: 2 unneeded + 10 scan
  # Time for the cloud to move an instance, if it is going to.
  - wait: 3 boot + 10 scan
  - expect:
      groups: {lab: {target: 4, ready: 4, instances: 4}}
      pods: {running: 4}
      within: unneeded + 2 boot + 10 scan
  - hold:
      groups: {lab: {target: 4, ready: 4, launched: ..2}}
      pods: {running: 4}
      for: unneeded + 5 scan
