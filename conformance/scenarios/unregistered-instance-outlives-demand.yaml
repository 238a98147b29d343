version: 1
name: unregistered-instance-outlives-demand
description: An instance never registers, and the pod that it was for goes away. Nothing waits for it any more; `no-leak` requires that it is ended all the same.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
faults:
  - {kind: never-registers}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {groups: {lab: {launched: 1}}, within: 5 scan}
  - scale: {deployment: web, replicas: 1}
