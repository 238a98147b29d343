version: 1
name: drift-stays-within-its-budget
description: A NodePool gets a new label. Its nodes stay while its budget is 0, and are then replaced one at a time.
features: [drift]
catalogue:
  machines: [m5a.large]
setup:
  - apply:
      apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata: {name: default}
      spec:
        disruption: {budgets: [{nodes: "0"}]}
        template:
          spec:
            requirements:
              - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
steps:
  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}}
  - expect: {pods: {running: 3}, within: boot + 5 scan}
  - apply:
      apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata: {name: default}
      spec: {template: {metadata: {labels: {edition: second}}}}
  - hold: {pools: {default: {launched: 3, tainted: 0}}, for: 10 scan}
  - apply:
      apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata: {name: default}
      spec: {disruption: {budgets: [{nodes: "1"}]}}
  - expect:
      pools: {default: {instances: 3, launched: 6, terminated: 3, peak: ..4}}
      pods: {running: 3, evicted: 3}
      within: 3 boot + 30 scan
