version: 1
name: limit-on-cpus
description: The cluster may hold 14 CPUs, in machines of 4. It grows to 12.
core:
  maxCpus: 14
groups:
  - {name: lab, machine: {cpu: 4, memory: 16Gi}, min: 1, max: 10}
steps:
  - deploy: {name: web, replicas: 6, requests: {cpu: 3}}
  - expect: {total: {ready: 3}, pods: {running: 3}, within: boot + 5 scan}
  - hold: {total: {target: 3}, for: 10 scan}
