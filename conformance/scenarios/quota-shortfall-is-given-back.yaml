version: 1
name: quota-shortfall-is-given-back
description: Quota covers two of five new nodes. The target returns to what runs, and nothing that runs is ended for it.
source: https://github.com/kubernetes-retired/contrib/issues/1823
features: [give-back]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 10, size: 2}
faults:
  - {kind: quota, instances: 4}
steps:
  - deploy: {name: web, replicas: 7, requests: {cpu: 1500m}}
  - wait: boot + 5 scan
  - expect:
      groups: {lab: {terminated: 0, originals: 2}}
      anyOf:
        - groups: {lab: {target: 4, ready: 4, instances: 4}}
        # Azure refuses the whole of an increase that passes a quota.
        - groups: {lab: {target: 2, ready: 2, instances: 2, launched: 0}}
      within: provision + 10 scan
