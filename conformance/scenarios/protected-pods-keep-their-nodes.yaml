version: 1
name: protected-pods-keep-their-nodes
description: Pods are annotated `safe-to-evict=false`. Whether or not the core drains, they and their underused nodes stay.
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
  - hold: {groups: {lab: {originals: 2}}, pods: {running: 2, evicted: 0}, for: unneeded + 15 scan}
