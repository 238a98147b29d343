version: 1
name: proportional-follows-nodes
description: A service has one replica for each node. Its replicas follow the nodes up and down, and keep none alive.
features: [drain]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 8, size: 1}
setup:
  - deploy: {name: dns, requests: {cpu: 50m}}
  - apply:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: dns-autoscaler
        annotations: {nodelab.dev/scale-target: deployment/dns}
      data: {linear: '{"nodesPerReplica": 1}'}
steps:
  - deploy: {name: batch, replicas: 4, requests: {cpu: 1500m}}
  - expect:
      groups: {lab: {target: 4, ready: 4}}
      workloads: {batch: {running: 4}, dns: {replicas: 4, running: 4}}
      within: boot + 10 scan
  - scale: {deployment: batch, replicas: 0}
  - expect:
      groups: {lab: {target: 1, ready: 1, launched: 3}}
      workloads: {dns: {replicas: 1, running: 1}}
      within: 4 unneeded + 20 scan
