version: 1
name: kube-api-lost-node-reply
description: Writes to an empty Node take effect and their replies are lost, and then a pod needs a node. The closed node is not forgotten, but removed or opened again.
timers: {unneeded: 0.5 unneeded}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
faults:
  # Two, since a core may mark a node as a candidate before it closes it.
  - {kind: lost-reply, call: kubernetes, resource: nodes, count: 2}
setup:
  - deploy: {name: web, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: 5 scan}
steps:
  - expect: {groups: {lab: {tainted: 1}}, within: 2 unneeded + backoff + 10 scan}
  - scale: {deployment: web, replicas: 2}
  - expect:
      groups: {lab: {target: 2, ready: 2, tainted: 0}}
      pods: {running: 2, evicted: 0}
      within: 2 unneeded + backoff + boot + 20 scan
