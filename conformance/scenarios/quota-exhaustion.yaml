version: 1
name: quota-exhaustion
description: Quota runs out. What was not delivered is given back, what runs is kept, and growth resumes once there is quota again.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 6, size: 2}
faults:
  - {id: full, kind: quota, instances: 2}
steps:
  - deploy: {name: web, replicas: 4, requests: {cpu: 1500m}}
  - wait: boot + 5 scan
  - expect:
      groups: {lab: {target: 2, ready: 2, instances: 2, launched: 0, originals: 2}}
      pods: {running: 2, pending: 2}
      within: provision + 10 scan
  - lift: full
  - expect:
      groups: {lab: {target: 4, ready: 4, launched: 2, originals: 2}}
      pods: {running: 4}
      within: 2 backoff + boot + 10 scan
