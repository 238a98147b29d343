version: 1
name: missing-provider-id
description: A Node is Ready and runs a pod but never gets a providerID. Its instance must not be ended under the pod.
source: https://github.com/kubernetes/autoscaler/issues/6203
# A pool's Node takes no pod until the core has matched it to an instance.
onlyGroups: true
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5, size: 1}
faults:
  - {kind: missing-provider-id, count: 1}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect:
      groups: {lab: {ready: 2}}
      pods: {running: 2}
      within: boot + 5 scan
  # Sparing the instance is right, and so is draining and replacing it; drain-first judges the rest.
  - wait: provision + 20 scan
  - expect:
      groups: {lab: {originals: 1, launched: 1..2}}
      pods: {running: 2}
      within: backoff + boot + 10 scan
