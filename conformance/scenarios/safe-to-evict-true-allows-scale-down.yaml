version: 1
name: safe-to-evict-true-allows-scale-down
description: A pod with no controller does not keep its node if it is annotated `safe-to-evict=true`.
features: [drain, upstream-blockers]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, size: 1}
setup:
  # The cordon steers the pod to lab. Afterwards it could run on either node.
  - patch: {group: system, merge: {spec: {unschedulable: true}}}
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: debug, annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}}
      spec:
        containers: [{name: shell, image: pause, resources: {requests: {cpu: 100m}}}]
  - expect: {pods: {running: 1}, within: 5 scan}
  - patch: {group: system, merge: {spec: {unschedulable: false}}}
steps:
  - expect:
      groups: {lab: {target: 0, terminated: 1}}
      pods: {evicted: 1}
      within: 2 unneeded + 10 scan
