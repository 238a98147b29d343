version: 1
name: sidecar-requests
description: A sidecar's request adds to the pod's, unlike that of another init container. Only the group that has room for both grows.
groups:
  - {name: small, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}
  - {name: large, machine: {cpu: 8, memory: 32Gi}, max: 3}
steps:
  - deploy:
      name: web
      requests: {cpu: 1500m}
      spec:
        initContainers: [{name: proxy, image: pause, restartPolicy: Always, resources: {requests: {cpu: 1}}}]
  - expect:
      groups: {small: {peak: 1}, large: {ready: 1, peak: 1}}
      pods: {running: 1}
      within: boot + 5 scan
