version: 1
name: expander-chain
description: In a chain, `least-nodes` leaves two groups that need one node each, and `least-waste` picks the smaller.
core:
  expanders: [least-nodes, least-waste]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: small, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}}
  - {name: large, machine: {cpu: 8, memory: 32Gi}, max: 3, labels: {pool: lab}}
  - {name: huge, machine: {cpu: 16, memory: 64Gi}, max: 3, labels: {pool: lab}}
setup:
  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - expect: {pods: {pending: 3}, within: 5 scan}
  - wait: 4 scan
steps:
  - expect:
      groups: {small: {peak: 0}, large: {ready: 1, peak: 1}, huge: {peak: 0}}
      pods: {running: 3}
      within: boot + 5 scan
