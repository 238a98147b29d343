version: 1
name: pool-daemon-set-overhead
description: DaemonSets take 560Mi of each node, so a pod that would fit an empty c5a.large gets a larger type.
features: [daemon-sets]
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
  - apply:
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: agent}
      spec:
        selector: {matchLabels: {app: agent}}
        template:
          metadata: {labels: {app: agent}}
          spec:
            containers: [{name: agent, image: pause, resources: {requests: {memory: 560Mi}}}]
steps:
  - deploy: {name: web, requests: {cpu: 1000m, memory: 2800Mi}}
  - expect:
      pools: {default: {launched: 1, machines: {c5a.large: 0}}}
      workloads: {web: {running: 1}, agent: {running: 1}}
      within: boot + 5 scan
