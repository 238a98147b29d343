version: 1
name: kube-api-stale-node-watch
description: Instances join and take their pods long before the watch tells of their Nodes. None is ordered twice or ended.
# A pool's Node takes no pod until the core has seen it.
onlyGroups: true
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 8}
# A core that polls opens no watch.
faultsMayMiss: true
steps:
  - wait: 3 scan
  - fault: {kind: stale-read, call: kubernetes, resource: nodes, delay: 3 boot}
  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}}
  - expect: {pods: {running: 3}, within: boot + 10 scan}
  # To the core, the new nodes may look as if they were still on their way, with room for this pod.
  - scale: {deployment: web, replicas: 4}
  - expect: {pods: {running: 4}, within: 4 boot + 10 scan}
  - hold: {groups: {lab: {peak: 4, terminated: 0}}, pods: {running: 4}, for: 3 boot + 5 scan}
