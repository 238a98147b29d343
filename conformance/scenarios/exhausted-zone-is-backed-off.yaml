version: 1
name: exhausted-zone-is-backed-off
description: Of three like groups, the one that is tried first has no capacity. Its target returns to 0, and it is left alone during its backoff.
source: https://github.com/kubernetes/autoscaler/issues/185
features: [give-back]
timers: {backoff: provision}
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: zone-a, machine: {cpu: 2, memory: 8Gi}, max: 8, zones: [a], labels: {pool: lab}}
  - {name: zone-b, machine: {cpu: 2, memory: 8Gi}, max: 8, zones: [b], labels: {pool: lab}}
  - {name: zone-c, machine: {cpu: 2, memory: 8Gi}, max: 8, zones: [c], labels: {pool: lab}}
faults:
  - {kind: stockout, group: first-resized}
setup:
  - deploy: {name: web, replicas: 6, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - expect: {pods: {pending: 6}, within: 5 scan}
  - wait: 4 scan
steps:
  - expect:
      total: {target: 7, ready: 7}
      pods: {running: 6}
      within: provision + boot + 10 scan
  - scale: {deployment: web, replicas: 7}
  - expect:
      total: {target: 8, ready: 8}
      pods: {running: 7}
      anyOf:
        - groups: {zone-a: {target: 0, raised: 1, launched: 0}}
        - groups: {zone-b: {target: 0, raised: 1, launched: 0}}
        - groups: {zone-c: {target: 0, raised: 1, launched: 0}}
      within: boot + 5 scan
