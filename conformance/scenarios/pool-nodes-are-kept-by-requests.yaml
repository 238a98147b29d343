version: 1
name: pool-nodes-are-kept-by-requests
description: Pods ask for 1000m and use 11m. Their nodes stay, since room goes by requests.
catalogue:
  machines: [m5a.large]
setup:
  - apply: on-demand-pool.yaml
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1000m}}
  - load: {workload: web, level: 2, usage: {cpu: 11m}}
  - expect: {pods: {running: 2}, within: boot + 5 scan}
  - hold:
      pools: {default: {launched: 2, terminated: 0}}
      pods: {running: 2, evicted: 0}
      for: unneeded + 15 scan
