version: 1
name: spot-eviction-lowers-capacity
description: The cloud takes back two full Spot nodes, and on Azure lowers the target too. The group returns to its size and no higher.
source: https://github.com/kubernetes/autoscaler/issues/7373
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, spot: true, min: 1, max: 12, size: 9}
setup:
  - deploy: {name: web, replicas: 9, requests: {cpu: 1500m}}
  - expect: {pods: {running: 9}, within: 5 scan}
steps:
  - wait: 3 scan
  - fault: {kind: preempt, count: 2}
  - expect:
      groups: {lab: {target: 9, ready: 9, launched: 2, originals: 7, peak: 9}}
      pods: {running: 9}
      within: 3 boot + 20 scan
  # A resize decided while the pods were pending may still be on its way.
  - hold: {groups: {lab: {peak: 9}}, for: 10 scan}
