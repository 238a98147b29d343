version: 1
name: anti-affinity-blocks-drain
description: Two small replicas may not share a node. A core that does not simulate that must still not evict one, which would have nowhere to go.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
setup:
  - deploy:
      name: quorum
      replicas: 2
      requests: {cpu: 100m}
      spec:
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: quorum}}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - hold: {groups: {lab: {originals: 2}}, pods: {running: 2, evicted: 0}, for: unneeded + 15 scan}
