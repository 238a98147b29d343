version: 1
name: unjoined-capacity-counts-toward-limits
description: Instances never register while pods come and go. They count toward the limit on CPUs all the same, and are gone once demand stops.
source: https://github.com/kubernetes-sigs/karpenter/issues/2854
core:
  maxCpus: 16
groups:
  - {name: lab, machine: {cpu: 4, memory: 16Gi}, min: 1, max: 20}
faults:
  - {kind: never-registers}
steps:
  - deploy: {name: first, replicas: 3, requests: {cpu: 3}}
  - expect: {groups: {lab: {launched: 2}}, within: 5 scan}
  - deploy: {name: second, replicas: 4, requests: {cpu: 3}}
  - wait: 5 scan
  - scale: {deployment: first, replicas: 0}
  - deploy: {name: third, replicas: 4, requests: {cpu: 3}}
  - hold: {groups: {lab: {peak: ..4}}, for: 10 scan}
  - scale: {deployment: second, replicas: 0}
  - scale: {deployment: third, replicas: 0}
  - expect:
      groups: {lab: {target: 1, instances: 1, originals: 1, peak: 4}}
      within: provision + boot + 10 scan
