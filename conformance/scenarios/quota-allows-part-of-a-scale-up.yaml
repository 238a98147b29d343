version: 1
name: quota-allows-part-of-a-scale-up
description: Quota covers two of five new nodes. Those two are kept, and the other pods run once quota is raised.
source: https://github.com/kubernetes-retired/contrib/issues/1823
# Azure refuses the whole of an increase that passes a quota.
clouds: [aws, gce, clusterapi]
timers: {provision: 0.5 provision}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 10, size: 2}
faults:
  - {id: four, kind: quota, instances: 4}
steps:
  - deploy: {name: web, replicas: 7, requests: {cpu: 1500m}}
  - expect:
      groups: {lab: {ready: 4, launched: 2, terminated: 0}}
      pods: {running: 4, pending: 3}
      within: provision + boot + 10 scan
  # By the timeout, a core has given the other places back or left them for the group to retry.
  - hold: {groups: {lab: {ready: 4, terminated: 0}}, pods: {running: 4}, for: provision + 5 scan}
  - lift: four
  - expect:
      groups: {lab: {target: 7, ready: 7, terminated: 0}}
      pods: {running: 7}
      within: provision + 2 backoff + boot + 10 scan
