version: 1
name: kube-api-node-errors-mid-removal
description: A pod lands on a node that the core has just closed, and requests for Nodes fail for a while. The node stays, and is opened once that is possible.
timers: {unneeded: 0.5 unneeded}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
setup:
  - deploy: {name: web, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: 5 scan}
steps:
  - expect: {groups: {lab: {tainted: 1}}, within: 2 unneeded + 10 scan}
  - fault: {id: errors, kind: api-error, call: kubernetes, resource: nodes}
  - squat:
      name: latecomer
      requests: {cpu: 600m}
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
  - hold: {groups: {lab: {originals: 2}}, pods: {evicted: 0}, for: 15 scan}
  - lift: errors
  - expect:
      groups: {lab: {target: 2, originals: 2, tainted: 0}}
      pods: {running: 2, evicted: 0}
      within: backoff + 20 scan
