version: 1
name: write-under-a-small-call-budget
description: A stopped instance cannot be replaced, and the cloud allows fewer calls than the reads before a write take. The core backs off and does not start those reads over and over.
clouds: [aws]
seed: 2
# Only a write to a group needs reads before it.
onlyGroups: true
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
steps:
  - fault: {id: failing, kind: operation-fails}
  - wait: 2 boot
  - fault: {kind: stop}
  - deploy: {name: web, requests: {cpu: 1500m}}
  - fault: {id: tight, kind: throttle, rate: 0.2, burst: 3}
  - wait: unneeded + 4 boot
  - lift: failing
  - lift: tight
  - expect: {pods: {running: 1}, within: provision + 6 backoff + boot + 10 scan}
