# Version 1 as it was released. Never edit this file: add another.
version: 1
name: version-1-pools
machines:
  - {name: own.large, cpu: 2, memory: 4Gi, price: 0.125, allocatableMemory: 3105Mi}
catalogue:
  machines: [own.large, m5.large]
  zones: [a, b]
  instances:
    - {pool: default, machine: own.large, zone: b, spot: true}
    - {pool: default, machine: m5.large, foreign: true}
faults:
  - {kind: preempt, pool: default, spot: true}
setup:
  - apply:
      - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: default}, spec: {limits: {cpu: "8"}}}
  - deploy: {name: api, replicas: 2}
steps:
  - expect:
      pools:
        default:
          ready: 1
          instances: 1..2
          launched: 1..
          terminated: 1
          peak: 2
          tainted: 0
          spot: 0
          machines: {own.large: 1}
          cost: 0.125..0.25
      workloads: {api: {replicas: 2, reversals: 0, resized: 0}}
      within: 2 boot
