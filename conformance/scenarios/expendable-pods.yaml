version: 1
name: expendable-pods
description: Pods below the priority cut-off neither cause growth nor keep a node.
core:
  expendableBelow: -5
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5, size: 2}
setup:
  - apply:
      apiVersion: scheduling.k8s.io/v1
      kind: PriorityClass
      metadata: {name: filler}
      value: -7
  - deploy: {name: filler, replicas: 6, requests: {cpu: 100m, memory: 3584Mi}, spec: {priorityClassName: filler}}
  - expect: {pods: {running: 2.., pending: 2..}, within: 5 scan}
steps:
  - hold: {groups: {lab: {peak: 2}}, for: 15 scan}
  - scale: {deployment: filler, replicas: 0}
  - deploy: {name: trickle, replicas: 2, requests: {cpu: 100m}, spec: {priorityClassName: filler}}
  - expect:
      groups: {lab: {target: 1, peak: 2}}
      within: 2 unneeded + 10 scan
