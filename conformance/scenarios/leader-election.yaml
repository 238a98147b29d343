version: 1
name: leader-election
description: Of two replicas only one acts. While a third party holds the Lease neither does, and when it lets go one takes over.
core:
  replicas: 2
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 8}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {groups: {lab: {ready: 2, peak: 2}}, pods: {running: 2}, within: boot + 10 scan}
  - fault: {kind: lose-lease}
  # With production's timers, long enough for the old leader's term to have run out.
  - wait: 2 scan + 4s
  - scale: {deployment: web, replicas: 3}
  - expect: {groups: {lab: {ready: 3, peak: 3}}, pods: {running: 3}, within: 2 boot + 30 scan}
