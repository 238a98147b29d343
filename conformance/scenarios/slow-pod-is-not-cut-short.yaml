version: 1
name: slow-pod-is-not-cut-short
description: The pods of two underused nodes are slow to stop. A core may leave them or drain one; `grace-is-given` requires that it then waits.
timers: {unneeded: 0.5 unneeded}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
setup:
  - deploy:
      name: chat
      replicas: 2
      requests: {cpu: 600m}
      annotations: {nodelab.dev/stops-in: 12 scan}
      spec: {terminationGracePeriodSeconds: 180}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - hold:
      groups: {lab: {originals: 1.., launched: 0}}
      pods: {running: 1.., evicted: ..1}
      for: unneeded + 25 scan
