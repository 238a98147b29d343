version: 1
name: expander-least-nodes
description: With `least-nodes`, three pods get one large node in place of three small ones.
core:
  expanders: [least-nodes]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: small, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}}
  - {name: large, machine: {cpu: 8, memory: 32Gi}, max: 3, labels: {pool: lab}}
setup:
  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - expect: {pods: {pending: 3}, within: 5 scan}
  - wait: 4 scan
steps:
  - expect:
      groups: {small: {peak: 0}, large: {ready: 1, peak: 1}}
      pods: {running: 3}
      within: boot + 5 scan
