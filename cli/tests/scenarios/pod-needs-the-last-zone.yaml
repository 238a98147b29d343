version: 1
description: An empty group spans three zones, and a pod needs the last. The group grows until a node is there, and the others go.
clouds: [aws]
region: eu-west-1
groups: [{name: wide, machine: m5.large, max: 6, zones: [a, b, c]}]
steps:
  - deploy: {name: db, requests: {cpu: 1}, spec: {nodeSelector: {topology.kubernetes.io/zone: eu-west-1c}}}
  - expect: {pods: {running: 1}, groups: {wide: {launched: ..3}}, within: 3 boot + 15 scan}
  - expect: {groups: {wide: {target: 1}}, pods: {evicted: 0}, within: 3 unneeded}
