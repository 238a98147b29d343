version: 1
name: utilization-threshold
description: Two nodes are more than half requested. Both stay, though their pods would fit on a third.
features: [upstream-blockers]
# A NodePool has no threshold.
onlyGroups: true
groups:
  - {name: roomy, machine: {cpu: 8, memory: 32Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, size: 2}
setup:
  # The cordon steers the pods to lab. Afterwards they could run anywhere.
  - patch: {group: roomy, merge: {spec: {unschedulable: true}}}
  - deploy: {name: web, replicas: 2, requests: {cpu: 1100m}}
  - expect: {pods: {running: 2}, within: 5 scan}
  - patch: {group: roomy, merge: {spec: {unschedulable: false}}}
steps:
  - hold: {groups: {lab: {target: 2}}, pods: {running: 2, evicted: 0}, for: unneeded + 15 scan}
