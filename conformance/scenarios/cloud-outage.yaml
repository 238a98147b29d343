version: 1
name: cloud-outage
description: Every call to the cloud fails for longer than any timeout. Nothing is taken for gone or unregistered, and growth resumes afterwards.
timers: {provision: 0.5 provision}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5, size: 2}
setup:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - wait: 5 scan
  - fault: {id: outage, kind: api-error}
  - scale: {deployment: web, replicas: 3}
  - hold: {groups: {lab: {target: 2, tainted: 0}}, pods: {running: 2}, for: provision + 5 scan}
  - lift: outage
  - expect:
      groups: {lab: {ready: 3, peak: 3, originals: 2}}
      pods: {running: 3}
      within: 2 backoff + boot + 20 scan
