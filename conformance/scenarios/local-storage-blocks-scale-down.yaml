version: 1
name: local-storage-blocks-scale-down
description: Pods with an emptyDir on disk keep their underused nodes. One node goes once the volume is declared safe to lose.
features: [drain, upstream-blockers]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
setup:
  - deploy: {name: web, replicas: 2, requests: {cpu: 600m}, spec: {volumes: [{name: scratch, emptyDir: {}}]}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - hold: {groups: {lab: {target: 2}}, pods: {running: 2, evicted: 0}, for: unneeded + 15 scan}
  - patch:
      workload: web
      merge: {metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: scratch}}}
  - expect: {groups: {lab: {target: 1}}, pods: {running: 2, evicted: 1}, within: 2 unneeded + 10 scan}
