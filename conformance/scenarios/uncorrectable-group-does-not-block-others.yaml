version: 1
name: uncorrectable-group-does-not-block-others
description: One group has a place that never yields a Node. After the provisioning timeout another group still grows, and the first keeps its healthy node.
source: https://github.com/kubernetes/autoscaler/issues/7928
groups:
  - {name: broken, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, clusterapi: {kind: MachineSet}}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}, clusterapi: {kind: MachineSet}}
setup:
  - deploy: {name: old, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: 5 scan}
  - fault: {kind: never-registers, group: broken}
  - fault: {kind: external-resize, group: broken, by: 1}
  # At its minimum, the group cannot simply give the place back.
  - group: {name: broken, min: 2}
steps:
  - wait: provision + 5 scan
  - deploy: {name: web, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - expect:
      groups: {lab: {target: 1, ready: 1}, broken: {originals: 1}}
      pods: {running: 2}
      within: boot + 10 scan
  # Without a minimum to keep, every core can clear the place in the end.
  - group: {name: broken, min: 1}
