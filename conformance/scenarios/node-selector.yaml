version: 1
name: node-selector
description: Of two empty groups, only the one that advertises the label that a pod selects grows.
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: hdd, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {example.com/disk_class: slow}}
  - {name: ssd, machine: {cpu: 4, memory: 16Gi}, max: 3, labels: {example.com/disk_class: fast}}
steps:
  - deploy: {name: db, replicas: 2, requests: {cpu: 1500m}, spec: {nodeSelector: {example.com/disk_class: fast}}}
  - expect:
      groups: {hdd: {peak: 0}, ssd: {ready: 1, peak: 1}}
      pods: {running: 2}
      within: boot + 5 scan
