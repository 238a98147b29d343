version: 1
name: lost-resize-reply
description: A resize takes effect and its reply is lost. The group grows once.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 8}
faults:
  - {kind: lost-reply, call: resize, count: 1}
  - {kind: slow-boot, delay: 4 boot}
steps:
  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}}
  - expect:
      groups: {lab: {ready: 3, peak: 3}}
      pods: {running: 3}
      within: backoff + 4 boot + 10 scan
