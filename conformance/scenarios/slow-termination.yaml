version: 1
name: slow-termination
description: A removed instance takes long to end. It is deleted once, and is not counted on when a pod needs a node.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5, size: 3}
faults:
  - {kind: slow-terminate, delay: 0.8 provision}
setup:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - expect: {groups: {lab: {target: 2}}, within: 2 unneeded + 10 scan}
  - hold: {groups: {lab: {target: 2, originals: 2..}}, pods: {running: 2}, for: 10 scan}
  - scale: {deployment: web, replicas: 3}
  - expect:
      groups: {lab: {target: 3, launched: 1}}
      pods: {running: 3}
      within: 0.8 provision + boot + 10 scan
