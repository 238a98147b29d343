version: 1
name: throttle-after-a-slow-api
description: The cloud answers slowly for a long time, and then throttles some reads. The core calls no more than it does when all is well.
clouds: [clusterapi]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 4}
# A core that watches its groups has no call to make while nothing changes.
faultsMayMiss: true
steps:
  - fault: {kind: api-latency, for: 2 provision, delay: 2 scan}
  - wait: 2 unneeded + 6 scan
  - fault: {kind: throttle, call: read, probability: 0.5, rate: 0.2, burst: 3}
  - hold: {groups: {lab: {target: 1, originals: 1}}, for: provision + 10 scan}
