version: 1
name: pod-affinity
description: A pod must share a rack with another, whose node is full. Only the group in that rack grows.
features: [placement]
groups:
  - {name: rack-a, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, labels: {rack: a}}
  - {name: rack-b, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, labels: {rack: b}}
  - {name: rack-c, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {rack: c}}
setup:
  - deploy: {name: db, requests: {cpu: 1500m}, spec: {nodeSelector: {rack: b}}}
  - expect: {pods: {running: 1}, within: 5 scan}
steps:
  - deploy:
      name: cache
      requests: {cpu: 1500m}
      spec:
        affinity:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - {topologyKey: rack, labelSelector: {matchLabels: {app: db}}}
  - expect:
      groups: {rack-a: {peak: 1}, rack-b: {ready: 2, peak: 2}, rack-c: {peak: 0}}
      pods: {running: 2}
      within: boot + 5 scan
