version: 1
name: ownerless-pod-blocks-scale-down
description: A pod that no controller would make again keeps its node, which goes once the pod does.
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1, size: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 0, max: 3, size: 1}
setup:
  # The cordon steers the pod to lab. Afterwards it could run on either node.
  - patch: {group: system, merge: {spec: {unschedulable: true}}}
  - apply: &debug
      apiVersion: v1
      kind: Pod
      metadata: {name: debug}
      spec:
        containers: [{name: shell, image: pause, resources: {requests: {cpu: 100m}}}]
  - expect: {pods: {running: 1}, within: 5 scan}
  - patch: {group: system, merge: {spec: {unschedulable: false}}}
steps:
  - hold:
      groups: {lab: {target: 1, terminated: 0}}
      pods: {running: 1}
      for: 2 unneeded
  - delete: *debug
  - expect:
      groups: {lab: {target: 0, terminated: 1}}
      within: 2 unneeded + 10 scan
