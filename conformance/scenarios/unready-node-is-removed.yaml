version: 1
name: unready-node-is-removed
description: An empty node stops being Ready and stays so. It is removed.
features: [health]
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, size: 1}
steps:
  - wait: 3 scan
  - patch:
      group: lab
      merge: {status: {conditions: [{type: Ready, status: "False", reason: KubeletNotReady}]}}
  - expect:
      groups: {lab: {target: 0, terminated: 1}}
      within: provision + 2 unneeded + 10 scan
