version: 1
name: quota-exhaustion
description: Quota runs out. What runs is kept, and growth resumes once there is quota again.
timers: {provision: 0.5 provision}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 6, size: 2}
faults:
  - {id: full, kind: quota, instances: 2}
steps:
  - deploy: {name: web, replicas: 4, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2, pending: 2}, within: 5 scan}
  # Past the timeout, by which a core has given the places back or left them for the group to retry.
  - hold:
      groups: {lab: {ready: 2, launched: 0, originals: 2}}
      pods: {running: 2, pending: 2}
      for: provision + 10 scan
  - lift: full
  - expect:
      groups: {lab: {target: 4, ready: 4, launched: 2, originals: 2}}
      pods: {running: 4}
      within: provision + 2 backoff + boot + 10 scan
