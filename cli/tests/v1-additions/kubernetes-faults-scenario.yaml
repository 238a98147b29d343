version: 1
name: kubernetes-faults
groups:
  - {name: lab, machine: m5.large, min: 1, max: 3}
faults:
  - {kind: api-error, call: kubernetes, resource: pods/eviction}
  - {kind: broken-watch, resource: nodes}
