version: 1
name: rollout-waits-for-an-unregistered-machine
description: The first Machine of a rollout never registers. The core ends it, so that the rollout can finish.
clouds: [clusterapi]
timers: {provision: 0.5 provision}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5, size: 2}
setup:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: 5 scan}
  - fault: {kind: never-registers, count: 1}
  - fault: {kind: rollout}
steps:
  - expect:
      groups: {lab: {target: 2, ready: 2, instances: 2, originals: 0}}
      pods: {running: 2}
      within: provision + unneeded + backoff + 6 boot
