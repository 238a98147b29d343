version: 1
name: kube-api-latency
description: Kubernetes answers every request late. The group grows once, and the empty node goes again.
timers: {unneeded: 0.5 unneeded}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
faults:
  - {kind: api-latency, call: kubernetes, delay: 0.5 scan}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {groups: {lab: {ready: 2, peak: 2}}, pods: {running: 2}, within: boot + 20 scan}
  - scale: {deployment: web, replicas: 1}
  - expect:
      groups: {lab: {target: 1, launched: 1, terminated: 1}}
      pods: {running: 1, evicted: 0}
      within: 2 unneeded + 30 scan
