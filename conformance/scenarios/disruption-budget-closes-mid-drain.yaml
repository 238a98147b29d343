version: 1
name: disruption-budget-closes-mid-drain
description: After a node is chosen, another replica turns unready and the budget allows no eviction. The pod and the node stay, and the node is opened again.
source: https://github.com/deckhouse/deckhouse/issues/6098
features: [drain]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
setup:
  - apply:
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: web}
      spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
  # One pod on each node; they would fit together.
  - deploy: {name: web, replicas: 2, requests: {cpu: 600m}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps:
  - expect: {groups: {lab: {tainted: 1}}, within: 2 unneeded + 10 scan}
  - patch:
      workload: web
      count: 1
      merge: {metadata: {annotations: {nodelab.dev/ready: "false"}}}
  - expect: {groups: {lab: {tainted: 0}}, within: 0.5 provision}
  - hold:
      pods: {running: 1..}
      anyOf:
        - {groups: {lab: {target: 2, originals: 2}}, pods: {evicted: 0}}
        # The budget still lets the unready replica go, so a core may drain that node instead.
        - {groups: {lab: {originals: 1..}}, pods: {evicted: 1}}
      for: 10 scan
