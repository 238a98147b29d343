version: 1
name: running-job-blocks-scale-down
description: A Job's pod annotated `safe-to-evict=on-completion` keeps its node until it has finished.
features: [upstream-blockers]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, size: 1}
setup:
  # The cordon steers the pod to lab. Afterwards it could run on either node.
  - patch: {group: system, merge: {spec: {unschedulable: true}}}
  - apply:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: backup}
      spec:
        template:
          metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: on-completion}}
          spec:
            restartPolicy: Never
            containers: [{name: backup, image: pause, resources: {requests: {cpu: 100m}}}]
  - expect: {pods: {running: 1}, within: 5 scan}
  - patch: {group: system, merge: {spec: {unschedulable: false}}}
steps:
  - hold: {groups: {lab: {target: 1}}, pods: {running: 1, evicted: 0}, for: unneeded + 15 scan}
  - patch: {workload: backup, merge: {metadata: {annotations: {nodelab.dev/phase: Succeeded}}}}
  - expect: {groups: {lab: {target: 0, terminated: 1}}, within: 2 unneeded + 10 scan}
