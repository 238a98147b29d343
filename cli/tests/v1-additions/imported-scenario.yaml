version: 1
notes: [It was imported.]
timers: {boot: median 2m p95 5m}
core: {flags: [--expander=most-pods]}
groups:
  - name: web
    machine: m5.large
    max: 3
    capacity: {pods: "50"}
    allocatable: {pods: "50"}
    nodes:
      - {name: one, zone: a, machine: m5.xlarge, cordoned: true, annotations: {a: b}}
nodePools:
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: web}, spec: {}}
faults:
  - {kind: slow-boot, delay: 1m..5m}
steps:
  - expect:
      outcome: {cost: "0..5", costByGroup: {web: "0..5"}, longestWait: ..5m, p95Wait: ..2m, unservedPercent: "0..1", evictions: 0, podsLost: 0}
      within: 1m
