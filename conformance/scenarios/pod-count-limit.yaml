version: 1
name: pod-count-limit
description: Pods that request nothing still need a place under a node's limit on pods, so the group grows.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 10}
steps:
  - deploy: {name: tiny, replicas: 115}
  # A node takes 110 pods, or on AWS as many as it has addresses for.
  - expect:
      groups: {lab: {peak: 2..5}}
      pods: {running: 115}
      within: 2 boot + 20 scan
