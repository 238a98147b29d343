version: 1
name: expander-price
description: With `price`, the cheapest of three groups with as many CPUs grows, though another would leave less unused.
core:
  expanders: [price]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: dear, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}, tags: {nodelab-hourly-price: "0.9"}}
  - {name: cheap, machine: {cpu: 2, memory: 16Gi}, max: 3, labels: {pool: lab}, tags: {nodelab-hourly-price: "0.1"}}
  - {name: middling, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}, tags: {nodelab-hourly-price: "0.5"}}
steps:
  - deploy: {name: web, requests: {cpu: 1500m, memory: 4Gi}, spec: {nodeSelector: {pool: lab}}}
  - expect:
      groups: {dear: {peak: 0}, cheap: {ready: 1, peak: 1}, middling: {peak: 0}}
      pods: {running: 1}
      within: boot + 5 scan
