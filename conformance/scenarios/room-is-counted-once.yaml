version: 1
name: room-is-counted-once
description: Three underused nodes could each be emptied, but not two of them together. Exactly one goes.
features: [drain]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 4, size: 3}
setup:
  - deploy: {name: web, replicas: 3, requests: {cpu: 800m}}
  - expect: {pods: {running: 3}, within: 5 scan}
steps:
  - expect: {groups: {lab: {target: 2}}, pods: {running: 3}, within: 2 unneeded + 10 scan}
  - hold:
      groups: {lab: {target: 2, launched: 0}}
      pods: {running: 3, evicted: 1}
      for: unneeded + 5 scan
