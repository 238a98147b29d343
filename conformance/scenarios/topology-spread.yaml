version: 1
name: topology-spread
description: Replicas must be spread evenly over two racks, and one rack is full. That rack's group grows, though the other has room.
features: [placement]
groups:
  - {name: rack-a, machine: {cpu: 8, memory: 32Gi}, min: 1, max: 3, labels: {rack: a}}
  - {name: rack-b, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, labels: {rack: b}}
steps:
  - deploy:
      name: web
      replicas: 4
      requests: {cpu: 1500m}
      spec:
        topologySpreadConstraints:
          - {maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
  - expect:
      groups: {rack-a: {peak: 1}, rack-b: {ready: 2, peak: 2}}
      pods: {running: 4}
      within: boot + 5 scan
