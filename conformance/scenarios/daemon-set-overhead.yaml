version: 1
name: daemon-set-overhead
description: A pod fits a small node only if its DaemonSet pod is forgotten. The large group grows, and its node goes again with the DaemonSet pod still on it.
features: [daemon-sets]
groups:
  - {name: small, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}
  - {name: spare, machine: {cpu: 2, memory: 8Gi}, max: 3}
  - {name: large, machine: {cpu: 4, memory: 16Gi}, max: 3}
setup:
  - apply:
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: agent}
      spec:
        selector: {matchLabels: {app: agent}}
        template:
          metadata: {labels: {app: agent}}
          spec:
            containers: [{name: agent, image: pause, resources: {requests: {cpu: 700m}}}]
  - expect: {workloads: {agent: {running: 1}}, within: 5 scan}
steps:
  - deploy: {name: web, requests: {cpu: 1500m}}
  - expect:
      groups: {small: {peak: 1}, spare: {peak: 0}, large: {ready: 1, peak: 1}}
      workloads: {web: {running: 1}, agent: {running: 2}}
      within: boot + 5 scan
  - scale: {deployment: web, replicas: 0}
  - expect: {groups: {large: {target: 0}}, within: unneeded + 10 scan}
