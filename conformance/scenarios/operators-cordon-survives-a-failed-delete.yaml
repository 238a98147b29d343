version: 1
description: An operator has cordoned an empty node, and the cloud refuses to delete it. The cordon stays.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
faults:
  - {id: denied, kind: access-denied, call: delete}
# A core may leave a cordoned node alone, or shrink by lowering the size.
faultsMayMiss: true
setup:
  - patch: {group: lab, count: 1, merge: {spec: {unschedulable: true}}}
  - deploy: {name: web, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: 5 scan}
steps:
  - hold: {pods: {running: 1}, for: unneeded + 15 scan}
