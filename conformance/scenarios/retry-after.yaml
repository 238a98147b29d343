version: 1
name: retry-after
description: The cloud refuses reads and says how long to wait. The core waits that long, and grows afterwards.
source: https://github.com/kubernetes/autoscaler/issues/2817
clouds: [azure]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
steps:
  - wait: 10 scan
  - fault: {kind: throttle, call: read, retryAfter: 12 scan, for: 20 scan}
  - wait: 10 scan
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect:
      groups: {lab: {ready: 2, peak: 2, originals: 1}}
      pods: {running: 2}
      within: backoff + boot + 30 scan
