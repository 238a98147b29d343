version: 1
name: stale-reads
description: The cloud's reads lag behind a resize for several scans. The group grows once.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 8}
faults:
  - {kind: stale-read, delay: 5 scan}
  - {kind: slow-boot, delay: 4 boot}
steps:
  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}}
  - expect:
      groups: {lab: {ready: 3, peak: 3}}
      pods: {running: 3}
      within: 4 boot + 15 scan
