version: 1
name: pool-batches-pods
description: Pods of three workloads arrive a moment apart, and share the one machine that holds them all for least.
features: [pricing, repacking]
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
  - wait: 2 scan
  - deploy: {name: web, requests: {cpu: 1200m, memory: 1Gi}}
  - wait: 0.05 scan
  - deploy: {name: api, requests: {cpu: 1200m, memory: 1Gi}}
  - wait: 0.05 scan
  - deploy: {name: jobs, requests: {cpu: 1200m, memory: 1Gi}}
  - expect:
      pools: {default: {launched: 1, machines: {c5a.xlarge: 1}}}
      pods: {running: 3}
      within: boot + 5 scan
