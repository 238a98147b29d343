version: 1
name: hpa-spike-waits-for-nodes
description: Load triples and 20 replicas become 60. The group grows just enough, and both return afterwards.
features: [drain]
groups:
  - {name: lab, machine: {cpu: 4, memory: 16Gi}, min: 4, max: 30, size: 4}
setup:
  - apply: api-with-hpa.yaml
  - expect: {pods: {running: 20}, within: 5 scan}
  - load: {workload: api, level: 1000, usage: {cpu: 700m}, per: 100}
steps:
  - hold:
      groups: {lab: {target: 4}}
      workloads: {api: {replicas: 20}}
      for: 5 scan
  - load: {workload: api, level: 3000}
  # The replicas come in two steps, and a core may wait for the first nodes before it asks for more.
  - expect:
      groups: {lab: {target: 12, ready: 12, peak: 12}}
      workloads: {api: {replicas: 60, running: 60, reversals: 0}}
      within: 2 boot + 15 scan
  - load: {workload: api, level: 1000}
  - expect:
      workloads: {api: {replicas: 20}}
      within: 35 scan
  # A node with three of the pods is over half full, and a core may keep it.
  - expect:
      groups: {lab: {target: 4..7, ready: 4..7, launched: 8}}
      workloads: {api: {replicas: 20, running: 20, reversals: 1}}
      within: 6 unneeded + 20 scan
