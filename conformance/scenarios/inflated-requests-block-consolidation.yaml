version: 1
name: inflated-requests-block-consolidation
description: Pods ask for 1000m and use 11m, and their nodes stay, since consolidation goes by requests. Corrected to 200m and 1500Mi, they move to roomier machines and the cost falls.
features: [drain, pricing, repacking]
machines:
  # Prices in Tokyo, and what EKS Auto Mode leaves to pods.
  - {name: c5a.large, cpu: 2, memory: 4Gi, price: 0.096, allocatableMemory: 3105Mi}
  - {name: m5a.large, cpu: 2, memory: 8Gi, price: 0.112}
  - {name: r5a.large, cpu: 2, memory: 16Gi, price: 0.137}
  - {name: c5a.xlarge, cpu: 4, memory: 8Gi, price: 0.192, allocatableMemory: 6769Mi}
catalogue:
  machines: [c5a.large, m5a.large, r5a.large, c5a.xlarge]
setup:
  - apply: on-demand-pool.yaml
steps:
  - deploy: {name: web, replicas: 6, requests: {cpu: 1000m, memory: 1000Mi}}
  - load: {workload: web, level: 6, usage: {cpu: 11m}}
  - expect:
      pools: {default: {machines: {c5a.xlarge: 2}, cost: 0.384}}
      pods: {running: 6}
      within: boot + 5 scan
  - hold:
      pools: {default: {launched: 2, terminated: 0}}
      pods: {running: 6, evicted: 0}
      for: 2 unneeded
  - deploy: {name: web, replicas: 6, requests: {cpu: 200m, memory: 1500Mi}}
  # One r5a.large would hold them all. A core that swaps one node at a time ends with two m5a.large.
  - expect:
      pools: {default: {machines: {c5a.xlarge: 0}, cost: 0.137..0.224}}
      pods: {running: 6}
      within: 3 unneeded + 3 boot + 20 scan
