version: 1
name: restart-after-cordon
description: The core is killed between tainting a node and deleting it. Its successor removes the node or opens it again, and leaves an operator's cordon alone.
source: https://github.com/kubernetes/autoscaler/issues/5048
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5, size: 3}
setup:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: 5 scan}
  - fault: {kind: foreign-node}
  - patch: {node: foreign-1, merge: {spec: {unschedulable: true}}}
steps:
  - expect: {groups: {lab: {tainted: 1}}, within: 2 unneeded + 10 scan}
  - fault: {kind: restart-core}
  - expect:
      groups: {lab: {tainted: 0, originals: 2..3}}
      pods: {running: 2, evicted: 0}
      within: unneeded + boot + 10 scan
