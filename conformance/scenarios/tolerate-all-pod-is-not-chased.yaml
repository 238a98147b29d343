version: 1
name: tolerate-all-pod-is-not-chased
description: A pod tolerates every taint, so its replacement lands on the node that it left. Whether or not the core drains, it does not evict the pod over and over.
source: https://github.com/cilium/tetragon/issues/3484
timers: {unneeded: 0.3 unneeded}
groups:
  - {name: busy, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1, labels: {role: busy}}
  - {name: idle, machine: {cpu: 2, memory: 8Gi}, max: 1, size: 1}
setup:
  - deploy: {name: web, requests: {cpu: 1200m, memory: 4Gi}, spec: {nodeSelector: {role: busy}}}
  - expect: {pods: {running: 1}, within: 5 scan}
  - deploy: {name: operator, requests: {cpu: 100m}, spec: {tolerations: [{operator: Exists}]}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - hold: {pods: {evicted: ..3}, for: 10 unneeded}
