version: 1
name: expander-priority
description: The preferred group grows though it suits the pods less. Once it is full, the next one does.
core:
  priorities: [preferred, other]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: other, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}}
  - {name: preferred, machine: {cpu: 4, memory: 16Gi}, max: 1, labels: {pool: lab}}
steps:
  - deploy: {name: web, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - expect:
      groups: {preferred: {ready: 1}, other: {peak: 0}}
      pods: {running: 1}
      within: boot + 5 scan
  - scale: {deployment: web, replicas: 3}
  - expect:
      groups: {preferred: {peak: 1}, other: {ready: 1, peak: 1}}
      pods: {running: 3}
      within: boot + 5 scan
