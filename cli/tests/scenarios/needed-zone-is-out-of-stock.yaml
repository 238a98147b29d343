version: 1
description: A pod needs a zone that has no stock, so the cloud launches in the group's others. The core tries less and less often.
clouds: [aws]
groups: [{name: wide, machine: m5.large, max: 20, zones: [a, b, c]}]
faults: [{kind: stockout, zone: c}]
steps:
  - deploy: {name: db, requests: {cpu: 1}, spec: {nodeSelector: {topology.kubernetes.io/zone: us-east-1c}}}
  - hold: {pods: {running: 0}, groups: {wide: {launched: ..18}}, for: 6h}
