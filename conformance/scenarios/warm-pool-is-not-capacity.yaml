version: 1
name: warm-pool-is-not-capacity
description: Stopped instances wait in a warm pool. They are not taken for nodes on their way, nor cleared away at the cost of one in service.
source: https://github.com/kubernetes/kops/pull/11216
clouds: [aws]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5, size: 2, warmPool: 2}
setup:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - hold:
      groups: {lab: {target: 2, originals: 2}}
      pods: {running: 2}
      for: provision + 5 scan
  - scale: {deployment: web, replicas: 3}
  - expect:
      groups: {lab: {target: 3, peak: 3, originals: 2}}
      pods: {running: 3}
      within: boot + 5 scan
