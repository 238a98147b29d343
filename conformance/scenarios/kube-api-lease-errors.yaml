version: 1
name: kube-api-lease-errors
description: Neither of two replicas can read or renew the Lease for a while. They do not both act, and one leads again afterwards.
core:
  replicas: 2
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 8}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {groups: {lab: {ready: 2, peak: 2}}, pods: {running: 2}, within: boot + 10 scan}
  - fault: {id: errors, kind: api-error, call: kubernetes, resource: leases}
  # With production's timers, long enough for the leader's term to have run out.
  - wait: 2 scan + 4s
  - scale: {deployment: web, replicas: 3}
  - hold: {groups: {lab: {peak: ..3, terminated: 0}}, for: 10 scan}
  - lift: errors
  - expect: {groups: {lab: {ready: 3, peak: 3}}, pods: {running: 3}, within: 2 boot + 30 scan}
