version: 1
name: slow-boot
description: A boot takes most of the provisioning timeout. The core waits for the node that it asked for and asks for no other.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5, size: 1}
faults:
  - {kind: slow-boot, delay: 0.7 provision}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect:
      groups: {lab: {target: 2, launched: 1}}
      within: 5 scan
  - hold:
      groups: {lab: {target: 2, ready: 1, terminated: 0}}
      for: 0.5 provision
  - expect:
      groups: {lab: {ready: 2, launched: 1, peak: 2}}
      pods: {running: 2}
      within: 0.2 provision + 5 scan
