version: 1
name: omitted-provision-timeout-is-not-zero
description: A group sets no provisioning timeout of its own. The core's default applies, so an instance that takes a few boots to register is kept.
source: https://github.com/kubernetes/autoscaler/issues/5935
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 5, labels: {pool: lab}}
faults:
  - {kind: slow-boot, delay: 3 boot}
steps:
  - deploy: {name: web, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - expect:
      groups: {lab: {target: 1, launched: 1, terminated: 0, peak: 1}}
      pods: {running: 1}
      within: 3 boot + 10 scan
