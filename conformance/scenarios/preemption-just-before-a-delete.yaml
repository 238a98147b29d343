version: 1
name: preemption-just-before-a-delete
description: The cloud takes one of two instances back just as the core deletes the other, empty one. The group does not stay without a node once a pod needs one.
clouds: [azure]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2, labels: {pool: lab}}
faults:
  - {kind: preempt, group: lab, afterCall: read, beforeCall: delete}
# A core that protects the other instance and lowers the size sends no delete.
faultsMayMiss: true
steps:
  - expect: {groups: {lab: {terminated: 1..}}, within: 2 unneeded + boot + 10 scan}
  - deploy: {name: web, spec: {nodeSelector: {pool: lab}}}
  - expect: {pods: {running: 1}, within: backoff + boot + 10 scan}
