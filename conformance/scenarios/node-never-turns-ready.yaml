version: 1
name: node-never-turns-ready
description: A new Node registers and never turns Ready. The pod gets another, and the dead one goes.
features: [health]
timers: {provision: 0.5 provision}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 4}
faults:
  - {kind: not-ready, count: 1}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect:
      groups: {lab: {target: 2, ready: 2, launched: 2, terminated: 1, originals: 1}}
      pods: {running: 2}
      within: provision + backoff + 3 unneeded + 2 boot + 10 scan
