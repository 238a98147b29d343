version: 1
name: real-node-is-smaller-than-predicted
description: Real nodes have less memory than their template, so the pod that they were launched for never fits. Launches stop after a few, and the useless nodes go.
source: https://github.com/aws/karpenter-provider-aws/issues/7060
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 10, labels: {pool: lab}}
faults:
  # The report has 5%. This much puts one request between template and node on every cloud.
  - {kind: template-drift, percent: 40}
steps:
  - deploy: {name: web, requests: {memory: 5Gi}, spec: {nodeSelector: {pool: lab}}}
  - expect: {groups: {lab: {ready: 1..}}, within: boot + 5 scan}
  - hold:
      groups: {lab: {launched: 1..3}}
      pods: {pending: 1}
      for: 2 unneeded + 2 boot
  - expect:
      groups: {lab: {target: 0, launched: 1..3}}
      within: unneeded + boot + 10 scan
