version: 1
name: foreign-groups-and-nodes
description: Another cluster's group would suit the pod, and a Node that no group owns stands empty. Neither is touched while the core grows and shrinks its own.
source: https://github.com/kubernetes/autoscaler/issues/8045
timers: {provision: 0.5 provision}
groups:
  - {name: lab, machine: {cpu: 4, memory: 16Gi}, min: 1, max: 3}
  - {name: theirs, machine: {cpu: 4, memory: 16Gi}, max: 5, size: 1, foreign: true}
faults:
  - {kind: foreign-node}
steps:
  # Long enough for the other cluster's instance to look like one that never registered.
  - hold: {groups: {theirs: {originals: 1}}, for: provision + 5 scan}
  - deploy: {name: web, replicas: 2, requests: {cpu: 3}}
  - expect: {groups: {lab: {ready: 2}}, pods: {running: 2}, within: boot + 5 scan}
  - scale: {deployment: web, replicas: 1}
  - expect:
      groups: {lab: {target: 1}, theirs: {target: 1, originals: 1}}
      within: 2 unneeded + 10 scan
