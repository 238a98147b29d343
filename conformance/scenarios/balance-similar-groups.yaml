version: 1
name: balance-similar-groups
description: Three groups differ only in their zone. New nodes go to the smallest, until all are level.
core:
  balance: true
groups:
  - {name: zone-a, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 8, size: 3, zones: [a]}
  - {name: zone-b, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 8, zones: [b]}
  - {name: zone-c, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 8, size: 2, zones: [c]}
steps:
  - deploy: {name: web, replicas: 12, requests: {cpu: 1500m}}
  - expect:
      groups: {zone-a: {ready: 4, peak: 4}, zone-b: {ready: 4, peak: 4}, zone-c: {ready: 4, peak: 4}}
      pods: {running: 12}
      within: boot + 10 scan
