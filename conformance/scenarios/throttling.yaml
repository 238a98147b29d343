version: 1
name: throttling
description: The cloud refuses every call for a while. The core neither hammers it nor shrinks anything, and grows once when it lets up.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5, size: 1}
steps:
  - wait: 10 scan
  - fault: {id: busy, kind: throttle}
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - hold:
      groups: {lab: {target: 1, originals: 1}}
      for: 30 scan
  - lift: busy
  - expect:
      groups: {lab: {target: 2, ready: 2, launched: 1, peak: 2}}
      pods: {running: 2}
      within: 2 backoff + boot + 20 scan
