version: 1
name: init-container-requests
description: An init container asks for more than the pod's other containers. Only the group that has room for it grows.
groups:
  - {name: small, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}
  - {name: large, machine: {cpu: 8, memory: 32Gi}, max: 3}
steps:
  - deploy:
      name: web
      requests: {cpu: 100m}
      spec:
        initContainers: [{name: migrate, image: pause, resources: {requests: {cpu: 3}}}]
  - expect:
      groups: {small: {peak: 1}, large: {ready: 1, peak: 1}}
      pods: {running: 1}
      within: boot + 5 scan
