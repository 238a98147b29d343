version: 1
name: cheapest-machine-that-fits
description: A pod of 1000m and 1000Mi gets a c5a.large, and the next cheapest type when that is out of stock. A pod that is bound by memory gets the family with the most of it.
features: [pricing, early-fallback]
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
  - deploy: {name: web, requests: {cpu: 1000m, memory: 1000Mi}}
  - expect:
      pools: {default: {launched: 1, machines: {c5a.large: 1}, cost: 0.096}}
      pods: {running: 1}
      within: boot + 5 scan
  - fault: {kind: stockout, machine: c5a.large}
  - scale: {deployment: web, replicas: 2}
  - expect:
      pools: {default: {launched: 2, machines: {c5a.large: 1, m5a.large: 1}, cost: 0.208}}
      pods: {running: 2}
      within: boot + 15 scan
  - deploy: {name: cache, requests: {cpu: 200m, memory: 10Gi}}
  - expect:
      pools: {default: {launched: 3, machines: {r5a.large: 1}}}
      pods: {running: 3}
      within: boot + 5 scan
