version: 1
name: operator-marks-survive-a-rollback
description: An operator taints a node, and labels and annotates it while the core has it closed. The core opens it again and leaves all three.
timers: {unneeded: 0.5 unneeded}
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 1, size: 1}
# A core shrinks by naming the instance, or by protecting the others and lowering the size.
faults:
  - {kind: access-denied, call: delete}
  - {kind: access-denied, call: resize}
faultsMayMiss: true
setup:
  - patch: {group: lab, merge: {spec: {taints: [{key: example.com/team, value: blue, effect: NoSchedule}]}}}
steps:
  - expect: {groups: {lab: {tainted: 1}}, within: 2 unneeded + 10 scan}
  - patch:
      group: lab
      merge: {metadata: {labels: {example.com/team: blue}, annotations: {example.com/contact: blue-team}}}
  - expect: {groups: {lab: {tainted: 0}}, within: 0.5 provision}
  # These pods show the label and the taint. The annotation is left to `hands-off`.
  - deploy: {name: intolerant, requests: {cpu: 100m}, spec: {nodeSelector: {example.com/team: blue}}}
  - deploy:
      name: blue
      requests: {cpu: 100m}
      spec: {nodeSelector: {example.com/team: blue}, tolerations: [{key: example.com/team, operator: Exists}]}
  - expect: {workloads: {blue: {running: 1}}, within: 20 scan}
  - hold: {workloads: {blue: {running: 1}, intolerant: {pending: 1}}, for: 5 scan}
