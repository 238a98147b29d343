version: 1
name: scale-down-during-rollout
description: A node is unneeded while its group is in a stalled rollout, when a drop in replicas would take a Machine from another set. No busy node may go for it.
source: https://github.com/kubernetes/autoscaler/issues/8494
clouds: [clusterapi]
timers: {unneeded: 0.3 provision}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5, size: 3}
setup:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: 5 scan}
  # The rollout waits for its first new Machine.
  - fault: {kind: slow-boot, delay: 0.9 provision, count: 1}
  - fault: {kind: rollout}
steps:
  - hold:
      groups: {lab: {target: 2..3, originals: 2..3}}
      pods: {running: 2, evicted: 0}
      for: 0.7 provision
  - expect:
      groups: {lab: {target: 2, ready: 2, instances: 2}}
      pods: {running: 2}
      within: provision + 2 unneeded + 5 boot
