version: 1
name: preempted-before-it-joins
description: A Spot instance is taken back before it registers, and may come back under the same name. The pod runs, on exactly one instance.
source: https://github.com/kubernetes/autoscaler/issues/2557
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: spot, machine: {cpu: 2, memory: 8Gi}, spot: true, max: 3, labels: {pool: lab}}
faults:
  - {kind: slow-boot, delay: 0.5 provision, count: 1}
steps:
  - deploy: {name: web, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - expect: {groups: {spot: {launched: 1}}, within: 5 scan}
  - fault: {kind: preempt, group: spot}
  - expect:
      groups: {spot: {target: 1, ready: 1, instances: 1}}
      pods: {running: 1}
      within: provision + backoff + boot + 10 scan
