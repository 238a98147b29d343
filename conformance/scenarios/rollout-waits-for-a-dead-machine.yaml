version: 1
name: rollout-waits-for-a-dead-machine
description: The first Machine of a rollout never registers and its successor is never Ready, in a group above its minimum. The core ends both, so that the rollout can finish.
clouds: [clusterapi]
features: [health]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5, size: 2}
setup:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: 5 scan}
  - fault: {kind: never-registers, count: 1}
  - fault: {kind: rollout}
steps:
  - expect: {groups: {lab: {launched: 1}}, within: boot + 5 scan}
  - fault: {kind: not-ready, count: 1}
  - expect:
      groups: {lab: {target: 2, ready: 2, instances: 2, originals: 0}}
      pods: {running: 2}
      within: 2 provision + 2 unneeded + backoff + 6 boot
