version: 1
name: group-minimum
description: Every node of a group is empty. It shrinks to its minimum and no further.
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 2, max: 5, size: 4}
steps:
  - expect: {groups: {lab: {target: 2}}, within: 2 unneeded + 10 scan}
  - hold: {groups: {lab: {target: 2, originals: 2.., launched: 0}}, for: unneeded + 5 scan}
