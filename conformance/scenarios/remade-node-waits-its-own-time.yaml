version: 1
description: An unneeded instance stops, and the cloud makes it again under its name while Nodes cannot be watched. The new Node is not removed for the time that the old one stood empty.
clouds: [gce]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, size: 1}
steps:
  - wait: 0.3 unneeded
  - fault: {kind: stop, group: lab, count: 1}
  - fault: {kind: api-error, call: kubernetes, resource: nodes, for: 20 scan}
  - expect: {groups: {lab: {target: 0}}, within: 2 unneeded + provision}
