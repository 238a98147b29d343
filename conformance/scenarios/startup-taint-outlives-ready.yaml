version: 1
name: startup-taint-outlives-ready
description: A new node is Ready with a declared startup taint, and loses it later. Only one instance is launched.
source: https://github.com/kubernetes/autoscaler/issues/7268
core:
  startupTaints: [example.com/agent-not-ready]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
faults:
  - {kind: startup-taint, taint: example.com/agent-not-ready, delay: 3 boot}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect:
      groups: {lab: {target: 2, launched: 1, peak: 2}}
      pods: {running: 2}
      within: 4 boot + 10 scan
