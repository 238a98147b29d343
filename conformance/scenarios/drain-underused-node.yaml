version: 1
name: drain-underused-node
description: Two nodes hold one small pod each. One is drained through the Eviction API and then removed.
features: [drain]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
setup:
  - deploy: {name: web, replicas: 2, requests: {cpu: 600m}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - hold: {groups: {lab: {target: 2, tainted: 0}}, for: 0.7 unneeded}
  - expect:
      groups: {lab: {target: 1, terminated: 1, launched: 0}}
      pods: {running: 2, evicted: 1}
      within: 1.3 unneeded + 10 scan
