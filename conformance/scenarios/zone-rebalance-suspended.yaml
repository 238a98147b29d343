version: 1
name: zone-rebalance-suspended
description: Both idle nodes are in one zone and rebalancing is suspended. Those two go and no other, though the cloud would have picked one from each zone.
source: https://github.com/kubernetes/autoscaler/issues/1744
clouds: [aws]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 8, size: 6, zones: [a, b], aws: {suspended: [AZRebalance]}}
setup:
  - deploy: {name: batch, replicas: 2, requests: {cpu: 1500m}, spec: {nodeSelector: {topology.kubernetes.io/zone: us-east-1b}}}
  - expect: {pods: {running: 2}, within: 5 scan}
  - deploy: {name: web, replicas: 4, requests: {cpu: 1500m}}
  - expect: {pods: {running: 6}, within: 5 scan}
steps:
  - scale: {deployment: batch, replicas: 0}
  - expect:
      groups: {lab: {target: 4, terminated: 2}}
      within: 2 unneeded + 10 scan
  - hold:
      groups: {lab: {target: 4, originals: 4, launched: 0}}
      pods: {running: 4, evicted: 0}
      for: 10 scan
