version: 1
description: A pod is not Ready before its probe may first run.
groups: [{name: web, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}]
steps:
  - deploy: {name: api, spec: {terminationGracePeriodSeconds: 600, containers: [{name: a, image: a, lifecycle: {preStop: {sleep: {seconds: 300}}}, readinessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 180}, resources: {requests: {cpu: 1}}}]}}
  - wait: 1s
  - hold: {pods: {running: 0}, for: 2m}
