version: 1
name: custom-controller-blocks-scale-down
description: A pod whose controller is of an unknown kind keeps its node, until it is annotated `safe-to-evict=true`.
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
      metadata: {name: broker}
      spec:
        containers: [{name: broker, image: pause, resources: {requests: {cpu: 100m}}}]
  - expect: {pods: {running: 1}, within: 5 scan}
  - patch:
      workload: broker
      merge:
        metadata:
          ownerReferences: [{apiVersion: example.com/v1, kind: Broker, name: broker, uid: broker, controller: true}]
  - patch: {group: system, merge: {spec: {unschedulable: false}}}
steps:
  - hold: {groups: {lab: {target: 1}}, pods: {running: 1, evicted: 0}, for: unneeded + 15 scan}
  - patch:
      workload: broker
      merge: {metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}}}
  - expect: {groups: {lab: {target: 0, terminated: 1}}, pods: {evicted: 1}, within: 2 unneeded + 10 scan}
