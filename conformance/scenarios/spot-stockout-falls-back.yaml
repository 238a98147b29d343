version: 1
name: spot-stockout-falls-back
description: A resize of the preferred Spot group is accepted and no instance appears. The pods run on demand before the provisioning timeout, and the Spot target returns to 0.
source: https://github.com/kubernetes/autoscaler/issues/4731
features: [give-back, early-fallback]
core:
  priorities: [spot, on-demand]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: spot, machine: {cpu: 2, memory: 8Gi}, spot: true, max: 5, labels: {pool: lab}}
  - {name: on-demand, machine: {cpu: 2, memory: 8Gi}, max: 5, labels: {pool: lab}}
faults:
  - {kind: stockout, group: spot}
steps:
  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - expect:
      groups: {spot: {target: 0, launched: 0}, on-demand: {target: 3, ready: 3}}
      pods: {running: 3}
      within: boot + 0.5 provision
