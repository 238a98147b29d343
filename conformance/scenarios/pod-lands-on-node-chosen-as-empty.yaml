version: 1
name: pod-lands-on-node-chosen-as-empty
description: A pod that must not be evicted is bound to an empty node just as the core taints it. The node stays and is opened again.
source: https://github.com/kubernetes/autoscaler/issues/5790
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
setup:
  - deploy: {name: web, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: 5 scan}
steps:
  - expect: {groups: {lab: {tainted: 1}}, within: 2 unneeded + 10 scan}
  - squat:
      name: latecomer
      requests: {cpu: 600m}
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
  - expect:
      groups: {lab: {tainted: 0}}
      pods: {running: 2}
      within: boot + 20 scan
  - hold:
      groups: {lab: {target: 2, originals: 2}}
      pods: {running: 2, evicted: 0}
      for: 10 scan
