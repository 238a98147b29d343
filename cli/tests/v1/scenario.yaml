# Version 1 as it was released. Never edit this file: add another.
version: 1
name: version-1
description: Every key of the format.
source: https://example.com/report
clouds: [aws, azure, gce, clusterapi]
seed: 7
features: [drain]
faultsMayMiss: true
timers: {scan: 10s, boot: 1m, provision: 15m, backoff: 5m, unneeded: 10m}
core:
  priorities: [web, batch]
  expanders: [least-waste, most-pods, least-nodes, random]
  balance: true
  maxNodes: 50
  maxCpus: 400
  maxMemoryGib: 1600
  enforceMinimum: true
  startupTaints: [example.com/starting]
  expendableBelow: -5
  replicas: 2
  callDeadline: 6 scan
  dryRun: true
machines:
  - {name: own-type, cpu: 4, memory: 16Gi, gpus: 1, gpuType: t4, arch: arm64, price: 0.25}
groups:
  - name: web
    machine: {cpu: "2", memory: 8Gi, arch: arm64}
    min: 1
    max: 9
    size: 2
    zones: [a, b]
    spot: true
    labels: {tier: "1.10"}
    hiddenLabels: {rack: r1}
    taints: [{key: dedicated, value: web, effect: PreferNoSchedule}]
    tags: {owner: shop}
    warmPool: 1
    aws:
      launchFrom: latest-version
      diskGib: 40
      launchHook: 30s
      terminateHook: 1m
      protected: true
      standby: 1
      decrementsTwice: true
      suspended: [AZRebalance]
    azure: {orchestration: flexible, evictionPolicy: deallocate, maxPods: 50, osDiskGb: 64, rollBackFailures: true}
    gce: {regional: true, proactive: true, paginated: true, baseInstanceName: vm, diskSizeGb: 50, maxPods: 64}
    clusterapi: {kind: MachineSet, version: v1beta1, namespace: shop, capacity: template, deleteOrder: Oldest, paused: true}
  - name: batch
    machine: {cpu: "4", memory: 15Gi, gpus: 1}
    max: 3
    aws: {managed: true}
    gce: {flexStart: true, omitKubeEnv: true, accelerator: {type: nvidia-tesla-t4, count: 1}}
  - name: theirs
    machine: m5.large
    max: 3
    foreign: true
    aws: {instanceTypes: [m5a.large]}
  - {name: any-type, machine: {cpu: "2", memory: 4Gi}, max: 1, aws: {attributeBased: true}}
faults:
  - {kind: quota, id: full, group: web, zone: a, machine: own-type, instances: 4, cpu: 16, after: 1m, for: 2 boot}
  - {kind: throttle, call: read, rate: 0.5, burst: 3, retryAfter: 5s, probability: 0.25, count: 9}
  - {kind: external-resize, by: 2, afterCall: read, beforeCall: resize}
  - {kind: stockout, untilCall: delete}
  - {kind: startup-taint, taint: example.com/starting, delay: 3 boot}
  - {kind: template-drift, percent: 7.5}
setup:
  - deploy:
      name: api
      namespace: shop
      replicas: 2
      requests: {cpu: 500m}
      annotations: {team: blue}
      spec: {nodeSelector: {tier: "1.10"}}
steps:
  - apply:
      - apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: db}
        spec:
          selector: {matchLabels: {app: db}}
          template:
            metadata: {labels: {app: db}}
            spec: {containers: [{name: db, image: pause}]}
  - scale: {deployment: api, namespace: shop, replicas: 4}
  - scale: {statefulSet: db, replicas: 3}
  - load:
      workload: api
      namespace: shop
      steps: [{at: 0s, level: 1.5}, {at: 6 scan, level: 2.5}]
      over: 10m
      usage: {cpu: "1", memory: 1Gi}
      idle: {cpu: 10m}
      per: 2.5
      capacity: 4.5
      container: pause
      metrics: {queue_length: 0.5}
      labels: {queue: orders}
  - load: {workload: api, level: 0.5}
  - load: {workload: api, ramp: {from: 0.5, to: 3.5, over: 2 boot}}
  - load: {workload: api, wave: {low: 0.5, high: 3.5, period: 1h}}
  - patch: {group: web, count: 1, merge: {spec: {unschedulable: true}}}
  - patch: {workload: db, merge: {metadata: {labels: {a: b}}}}
  - patch: {node: some-node, merge: {metadata: {labels: {a: b}}}}
  - squat: {name: late}
  - group: {name: web, labels: {rack: r1}, min: 2, max: 8}
  - fault: {kind: never-registers, group: first-resized}
  - lift: full
  - wait: boot + 5 scan
  - expect:
      groups: {web: {target: 2..4, peak: 0..8, raised: 1.., ready: 2, instances: 2, launched: 1, terminated: 0, originals: 2, tainted: 0}}
      total: {ready: 2..}
      pods: {running: 7, pending: 0, evicted: 0}
      workloads: {db: {running: 3}}
      within: backoff + provision
  - hold:
      anyOf: [{pods: {pending: 0}}, {total: {target: 9}}]
      for: 0.5 unneeded
  - delete:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: old}}
