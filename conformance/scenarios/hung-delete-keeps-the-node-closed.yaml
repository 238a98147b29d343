version: 1
name: hung-delete-keeps-the-node-closed
description: The cloud accepts the deletion of an empty node and sits on it. No pod is let onto the node, which may end at any moment.
clouds: [azure, gce]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
# A core shrinks by naming the instance, or by protecting the others and lowering the size.
faults:
  - {id: stuck-delete, kind: operation-hangs, call: delete}
  - {id: stuck-resize, kind: operation-hangs, call: resize}
faultsMayMiss: true
setup:
  - deploy: {name: web, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: 5 scan}
steps:
  - expect: {groups: {lab: {tainted: 1}}, within: 2 unneeded + 10 scan}
  - wait: 30 scan
  - scale: {deployment: web, replicas: 2}
  - wait: 10 scan
  - lift: stuck-delete
  - lift: stuck-resize
  - expect:
      groups: {lab: {terminated: 1}}
      pods: {running: 2}
      within: provision + backoff + boot + 10 scan
