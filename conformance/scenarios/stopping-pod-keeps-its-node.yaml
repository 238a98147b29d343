version: 1
name: stopping-pod-keeps-its-node
description: A node's only pod is scaled away and takes longer to stop than the unneeded time. The node goes only afterwards.
timers: {unneeded: 0.3 unneeded}
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, size: 1, labels: {pool: lab}}
setup:
  - deploy:
      name: chat
      requests: {cpu: 1500m}
      annotations: {nodelab.dev/stops-in: 3 unneeded}
      spec: {nodeSelector: {pool: lab}, terminationGracePeriodSeconds: 600}
  - expect: {pods: {running: 1}, within: 5 scan}
steps:
  - scale: {deployment: chat, replicas: 0}
  - hold: {groups: {lab: {originals: 1}}, for: 2.7 unneeded}
  - expect: {groups: {lab: {target: 0, terminated: 1}}, within: 3 unneeded + 10 scan}
