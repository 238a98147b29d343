version: 1
name: unhealthy-cluster-pauses
description: Four of six Nodes turn unready at once, which points to a cause that more nodes would not cure. Nothing grows until they are back.
features: [health]
timers: {provision: 0.3 provision}
groups:
  - {name: flaky, machine: {cpu: 2, memory: 8Gi}, min: 4, max: 4}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 2, max: 5, labels: {pool: lab}}
steps:
  # A core may take a young Node that is not Ready for one that is still starting.
  - wait: provision + 3 scan
  - patch:
      group: flaky
      merge: {status: {conditions: [{type: Ready, status: "False", reason: KubeletNotReady}]}}
  - wait: 3 scan
  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - hold: {total: {target: 6, originals: 6}, for: 15 scan}
  - patch:
      group: flaky
      merge: {status: {conditions: [{type: Ready, status: "True", reason: KubeletReady}]}}
  - expect: {groups: {lab: {ready: 3}}, pods: {running: 3}, within: boot + 10 scan}
