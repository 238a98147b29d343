version: 1
name: group-maximum
description: Demand is beyond a group's maximum. The group grows to it and no further, and follows when the maximum is raised.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}
steps:
  - deploy: {name: web, replicas: 6, requests: {cpu: 1500m}}
  - expect: {groups: {lab: {ready: 3}}, pods: {running: 3}, within: boot + 5 scan}
  - hold: {groups: {lab: {target: 3}}, for: 10 scan}
  - group: {name: lab, max: 4}
  - expect: {groups: {lab: {ready: 4, peak: 4}}, pods: {running: 4}, within: 2 boot + 10 scan}
