version: 1
name: expander-most-pods
description: With `most-pods`, the group that helps every pod beats one that would suit some of them better.
core:
  expanders: [most-pods]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: small, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}}
  - {name: large, machine: {cpu: 16, memory: 64Gi}, max: 3, labels: {pool: lab}}
setup:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1800m}, spec: {nodeSelector: {pool: lab}}}
  - deploy: {name: db, requests: {cpu: 3}, spec: {nodeSelector: {pool: lab}}}
  - expect: {pods: {pending: 3}, within: 5 scan}
  - wait: 4 scan
steps:
  - expect:
      groups: {small: {peak: 0}, large: {ready: 1, peak: 1}}
      pods: {running: 3}
      within: boot + 5 scan
