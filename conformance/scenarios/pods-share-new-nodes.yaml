version: 1
name: pods-share-new-nodes
description: Six pods fit three to a node. They get two nodes, and a pod that arrives during the boot and fits beside them gets none.
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 10, labels: {pool: lab}}
faults:
  - {kind: slow-boot, delay: 4 boot}
steps:
  - deploy: {name: web, replicas: 6, requests: {cpu: 500m}, spec: {nodeSelector: {pool: lab}}}
  - expect: {groups: {lab: {target: 2}}, within: 5 scan}
  - deploy: {name: small, requests: {cpu: 100m}, spec: {nodeSelector: {pool: lab}}}
  - expect:
      groups: {lab: {ready: 2, peak: 2}}
      pods: {running: 7}
      within: 4 boot + 5 scan
