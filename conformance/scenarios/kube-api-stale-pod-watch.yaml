version: 1
name: kube-api-stale-pod-watch
description: A pod lands on an empty node, and the watch tells of it only after the unneeded time is up. The node and the pod stay.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
# A core that polls opens no watch.
faultsMayMiss: true
setup:
  - deploy: {name: web, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: 5 scan}
steps:
  - wait: 0.5 unneeded
  - fault: {kind: stale-read, call: kubernetes, resource: pods, delay: unneeded}
  - scale: {deployment: web, replicas: 2}
  - expect: {pods: {running: 2}, within: 5 scan}
  - hold: {groups: {lab: {originals: 2}}, pods: {running: 2, evicted: 0}, for: unneeded + 5 scan}
  - expect: {groups: {lab: {tainted: 0, launched: 0}}, within: 20 scan}
