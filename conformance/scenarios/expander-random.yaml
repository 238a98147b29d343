version: 1
name: expander-random
description: With `random`, either of the groups that can help grows, and only one.
core:
  expanders: [random]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: one, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}}
  - {name: two, machine: {cpu: 4, memory: 16Gi}, max: 3, labels: {pool: lab}}
  - {name: unsuitable, machine: {cpu: 2, memory: 8Gi}, max: 3}
steps:
  - deploy: {name: web, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - expect:
      groups: {unsuitable: {peak: 0}}
      total: {ready: 2, peak: 2}
      pods: {running: 1}
      within: boot + 5 scan
