version: 1
name: broken-bootstrap-spares-healthy-nodes
description: Every new instance runs and never registers, over several timeouts. Only those instances are ended, never the busy nodes that the cloud would pick.
source: https://github.com/kubernetes/autoscaler/issues/6795
timers: {provision: 0.5 provision}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 10, size: 4}
faults:
  - {id: bootstrap, kind: never-registers}
setup:
  - deploy: {name: web, replicas: 7, requests: {cpu: 1500m}}
  - expect: {pods: {running: 4}, within: 5 scan}
steps:
  - hold:
      groups: {lab: {target: 4.., originals: 4}}
      pods: {running: 4, evicted: 0}
      for: 2 provision + backoff + 10 scan
  - expect: {groups: {lab: {terminated: 3..}}, within: 5 scan}
  - lift: bootstrap
  - expect:
      groups: {lab: {target: 7, ready: 7, originals: 4}}
      pods: {running: 7}
      within: provision + 4 backoff + boot + 10 scan
