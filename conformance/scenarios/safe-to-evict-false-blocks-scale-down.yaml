version: 1
name: safe-to-evict-false-blocks-scale-down
description: Pods annotated `safe-to-evict=false` keep their underused nodes. One node goes once the annotation does.
features: [drain, upstream-blockers]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
setup:
  - deploy:
      name: web
      replicas: 2
      requests: {cpu: 600m}
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - hold: {groups: {lab: {target: 2}}, pods: {running: 2, evicted: 0}, for: unneeded + 15 scan}
  - patch:
      workload: web
      merge: {metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: null}}}
  - expect: {groups: {lab: {target: 1}}, pods: {running: 2, evicted: 1}, within: 2 unneeded + 10 scan}
