version: 1
description: >-
  An empty node is preempted just before its deletion, which hangs. The group makes the instance again
  under its name. No pod is lost on it when the deletion lands.
clouds: [gce]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 0, max: 2, size: 1}
faults:
  - {kind: preempt, count: 1, afterCall: read, beforeCall: delete}
  - {kind: operation-hangs, id: hang}
# A core may shrink without a call that names the instance.
faultsMayMiss: true
steps:
  - wait: unneeded + 3 boot
  - deploy: {name: web, requests: {cpu: 200m}}
  - wait: 3 scan
  - lift: hang
  - expect: {pods: {running: 1}, within: provision + backoff}
