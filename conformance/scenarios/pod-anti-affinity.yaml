version: 1
name: pod-anti-affinity
description: Three small replicas may not share a node. Each gets one, and the nearly empty nodes are then kept.
features: [placement]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 6}
steps:
  - deploy:
      name: quorum
      replicas: 3
      requests: {cpu: 100m}
      spec:
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: quorum}}}
  - expect:
      groups: {lab: {ready: 3, peak: 3}}
      pods: {running: 3}
      within: boot + 5 scan
  - hold:
      groups: {lab: {target: 3}}
      pods: {running: 3, evicted: 0}
      for: unneeded + 10 scan
