version: 1
name: kube-api-deletion-in-a-watch-gap
description: Watches break, and a pod is deleted before they work again. The core finds that it is gone, and removes its node and no other.
timers: {unneeded: 0.5 unneeded}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
# A core that polls opens no watch.
faultsMayMiss: true
setup:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - wait: 3 scan
  - fault: {id: gap, kind: broken-watch, call: kubernetes}
  - scale: {deployment: web, replicas: 1}
  - hold: {groups: {lab: {originals: 2}}, for: 5 scan}
  - lift: gap
  - expect:
      groups: {lab: {target: 1, terminated: 1, launched: 0}}
      pods: {running: 1, evicted: 0}
      within: backoff + 2 unneeded + 10 scan
