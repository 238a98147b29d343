version: 1
name: deallocated-vms-do-not-block-growth
description: Nine of ten VMs are deallocated and their Nodes stay NotReady. They are neither capacity nor a reason to stop, so pending pods get running VMs.
source: https://github.com/Azure/AKS/issues/5211
clouds: [azure]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 20, size: 10}
steps:
  - wait: 3 scan
  - fault: {kind: stop, count: 9}
  - expect: {groups: {lab: {ready: 1}}, within: boot + 5 scan}
  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}}
  - expect:
      groups: {lab: {ready: 3}}
      pods: {running: 3}
      within: provision + boot + 10 scan
