version: 1
name: expander-least-waste
description: With `least-waste`, a pod gets the smallest machine that holds it.
core:
  expanders: [least-waste]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: large, machine: {cpu: 8, memory: 32Gi}, max: 3, labels: {pool: lab}}
  - {name: medium, machine: {cpu: 4, memory: 16Gi}, max: 3, labels: {pool: lab}}
  - {name: small, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}}
steps:
  - deploy: {name: web, requests: {cpu: 3, memory: 4Gi}, spec: {nodeSelector: {pool: lab}}}
  - expect:
      groups: {large: {peak: 0}, medium: {ready: 1, peak: 1}, small: {peak: 0}}
      pods: {running: 1}
      within: boot + 5 scan
