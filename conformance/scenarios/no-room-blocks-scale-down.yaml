version: 1
name: no-room-blocks-scale-down
description: A node is underused, but its pod would fit on no other. It stays.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
setup:
  - deploy: {name: busy, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: 5 scan}
  - deploy: {name: web, requests: {cpu: 700m}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - hold:
      groups: {lab: {terminated: 0}}
      pods: {running: 2, evicted: 0}
      for: unneeded + 15 scan
