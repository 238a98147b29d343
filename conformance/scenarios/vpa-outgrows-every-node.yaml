version: 1
name: vpa-outgrows-every-node
description: A vertical autoscaler recommends more than any machine has. Nothing grows for that pod, and maxAllowed cures it.
groups:
  - {name: lab, machine: {cpu: 4, memory: 16Gi}, min: 1, max: 5, size: 1}
setup:
  - deploy: {name: solver, replicas: 2, requests: {cpu: 500m}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - load: {workload: solver, level: 12}
  - apply:
      apiVersion: autoscaling.k8s.io/v1
      kind: VerticalPodAutoscaler
      metadata: {name: solver}
      spec:
        targetRef: &solver {apiVersion: apps/v1, kind: Deployment, name: solver}
        resourcePolicy:
          containerPolicies: [{containerName: "*", controlledResources: [cpu]}]
  # The updater spares the second pod while the first is down.
  - expect:
      pods: {running: 1, pending: 1, resized: 1}
      within: 20 scan
  - hold:
      groups: {lab: {target: 1, launched: 0}}
      pods: {running: 1, resized: 1, evicted: 0}
      for: 20 scan
  - apply:
      apiVersion: autoscaling.k8s.io/v1
      kind: VerticalPodAutoscaler
      metadata: {name: solver}
      spec:
        targetRef: *solver
        resourcePolicy:
          containerPolicies: [{containerName: "*", controlledResources: [cpu], maxAllowed: {cpu: 3}}]
  - expect:
      groups: {lab: {target: 2, ready: 2, launched: 1}}
      pods: {running: 2, pending: 0, resized: 2, evicted: 0}
      within: boot + 25 scan
