version: 1
name: host-ports
description: Three small pods want the same host port, so each needs a node of its own.
features: [placement]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 6}
steps:
  - deploy:
      name: ingress
      replicas: 3
      spec:
        containers: [{name: proxy, image: pause, ports: [{containerPort: 80, hostPort: 8080}]}]
  - expect:
      groups: {lab: {ready: 3, peak: 3}}
      pods: {running: 3}
      within: boot + 5 scan
