version: 1
name: backoff-reaches-the-last-resort
description: Two preferred groups report no error and never deliver a node. Each is tried once, and then the last resort grows.
source: https://github.com/gardener/autoscaler/issues/370
features: [give-back]
timers: {provision: 0.5 provision, backoff: 1.5 provision}
core:
  priorities: [first, second, last-resort]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: first, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}}
  - {name: second, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}}
  - {name: last-resort, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}}
faults:
  - {kind: never-registers, group: first}
  - {kind: never-registers, group: second}
steps:
  - deploy: {name: web, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - expect:
      groups:
        first: {target: 0, raised: 1}
        second: {target: 0, raised: 1}
        last-resort: {target: 1, ready: 1}
      pods: {running: 1}
      within: 2 provision + boot + 20 scan
