version: 1
name: provider-id-arrives-late
description: A Node is Ready and runs its pod long before it gets a providerID. One instance is launched, and it is kept.
source: https://github.com/kubernetes/autoscaler/issues/6203
# A pool's Node takes no pod until the core has matched it to an instance.
onlyGroups: true
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
faults:
  - {kind: missing-provider-id, delay: 0.5 provision}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: boot + 5 scan}
  - hold:
      groups: {lab: {target: 2, launched: 1, terminated: 0}}
      pods: {running: 2}
      for: provision + 5 scan
