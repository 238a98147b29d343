version: 1
name: hpa-spike-during-stockout
description: Load triples while the preferred group is out of stock. The fallback serves it, and replicas do not flap.
features: [early-fallback]
core:
  priorities: [spot, on-demand]
groups:
  - {name: spot, machine: {cpu: 4, memory: 16Gi}, spot: true, min: 4, max: 30, size: 4}
  - {name: on-demand, machine: {cpu: 4, memory: 16Gi}, min: 0, max: 30, size: 0}
setup:
  - apply: api-with-hpa.yaml
  - expect: {pods: {running: 20}, within: 5 scan}
  - load: {workload: api, level: 1000, usage: {cpu: 700m}, per: 100}
steps:
  - fault: {id: no-spot, kind: stockout, group: spot}
  - wait: 2 scan
  - load: {workload: api, level: 3000}
  # The replicas come in two steps, and a core may try the preferred group for each.
  - expect:
      groups: {spot: {ready: 4}, on-demand: {target: 8, ready: 8}}
      workloads: {api: {replicas: 60, running: 60}}
      within: 2 boot + provision
  # Longer than the autoscaler's stabilization window.
  - hold:
      groups: {on-demand: {launched: 8, terminated: 0}}
      workloads: {api: {replicas: 60, running: 60, reversals: 0}}
      for: 35 scan
