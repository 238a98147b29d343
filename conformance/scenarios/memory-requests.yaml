version: 1
name: memory-requests
description: A pod asks for little CPU and much memory. Only the group that has the memory grows.
groups:
  - {name: small, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}
  - {name: large, machine: {cpu: 8, memory: 32Gi}, max: 3}
steps:
  - deploy: {name: cache, requests: {cpu: 100m, memory: 20Gi}}
  - expect:
      groups: {small: {peak: 1}, large: {ready: 1, peak: 1}}
      pods: {running: 1}
      within: boot + 5 scan
