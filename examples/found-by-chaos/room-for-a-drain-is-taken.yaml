version: 1
description: Just after the core has closed a node, another pod takes the room that its pod was to have. No node is bought while nothing is pending.
features: [drain]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 4, size: 2}
setup:
  - deploy: {name: web, replicas: 2, requests: {cpu: 600m}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - expect: {groups: {lab: {tainted: 1}}, within: 2 unneeded + 10 scan}
  - deploy: {name: filler, requests: {cpu: 1200m}}
  - wait: 5 scan
  - expect: {pods: {running: 3}, within: 2 boot + 10 scan}
