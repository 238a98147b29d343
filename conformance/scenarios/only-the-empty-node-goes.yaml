version: 1
name: only-the-empty-node-goes
description: One of four nodes is empty, and it is neither the oldest nor the newest. That instance goes, not one of the cloud's choosing.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5, size: 4}
setup:
  - deploy: {name: first, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: 5 scan}
  - deploy: {name: second, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: 5 scan}
  - deploy: {name: rest, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 4}, within: 5 scan}
steps:
  - scale: {deployment: second, replicas: 0}
  - expect:
      groups: {lab: {target: 3, terminated: 1, launched: 0}}
      pods: {running: 3, evicted: 0}
      within: 2 unneeded + 10 scan
