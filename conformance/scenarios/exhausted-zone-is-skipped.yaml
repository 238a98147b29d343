version: 1
name: exhausted-zone-is-skipped
description: Of three like groups, the one that is tried first has no capacity. The pods run in the other zones.
source: https://github.com/kubernetes/autoscaler/issues/185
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
      total: {ready: 7, launched: 6}
      pods: {running: 6}
      within: provision + boot + 10 scan
