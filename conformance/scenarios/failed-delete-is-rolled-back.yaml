version: 1
name: failed-delete-is-rolled-back
description: The cloud refuses to shrink the group. Its node is opened again, and goes once the cloud allows it.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
# A core shrinks by naming the instance, or by protecting the others and lowering the size.
faults:
  - {id: no-delete, kind: access-denied, call: delete}
  - {id: no-resize, kind: access-denied, call: resize}
faultsMayMiss: true
setup:
  - deploy: {name: web, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: 5 scan}
steps:
  - expect: {groups: {lab: {tainted: 1}}, within: 2 unneeded + 10 scan}
  - expect: {groups: {lab: {tainted: 0, target: 2, originals: 2}}, within: 0.5 provision}
  # Now the node is needed, so a taint left on it would keep the pod waiting.
  - scale: {deployment: web, replicas: 2}
  - expect: {groups: {lab: {launched: 0}}, pods: {running: 2}, within: 20 scan}
  - lift: no-delete
  - lift: no-resize
  - scale: {deployment: web, replicas: 1}
  - expect: {groups: {lab: {target: 1, terminated: 1}}, within: 2 unneeded + 20 scan}
