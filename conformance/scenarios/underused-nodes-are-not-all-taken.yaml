version: 1
name: underused-nodes-are-not-all-taken
description: Three underused nodes could each be emptied, but not two of them together. At most one goes, and only after a drain.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 4, size: 3}
setup:
  - deploy: {name: web, replicas: 3, requests: {cpu: 800m}}
  - expect: {pods: {running: 3}, within: 5 scan}
steps:
  - hold:
      groups: {lab: {originals: 2.., launched: 0}}
      pods: {running: 2.., evicted: ..1}
      for: unneeded + 20 scan
