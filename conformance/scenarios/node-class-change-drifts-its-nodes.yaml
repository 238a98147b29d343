version: 1
name: node-class-change-drifts-its-nodes
description: A pool launches from a node class with its own role, subnets and security group. When the class asks for another security group, the node is replaced once.
features: [drift, node-classes]
catalogue:
  machines: [m5a.large]
setup:
  - apply:
      apiVersion: karpenter.k8s.aws/v1
      kind: EC2NodeClass
      metadata: {name: shop}
      spec:
        role: shop-nodes
        amiSelectorTerms: [{alias: bottlerocket@latest}]
        subnetSelectorTerms: [{tags: {karpenter.sh/discovery: shop}}]
        securityGroupSelectorTerms: [{id: sg-0123456789abcdef0}]
  - apply:
      apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata: {name: default}
      spec:
        disruption: {budgets: [{nodes: "1"}]}
        template:
          spec:
            nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: shop}
            requirements:
              - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
steps:
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: boot + 5 scan}
  - hold: {pools: {default: {launched: 1}}, for: 10 scan}
  - apply:
      apiVersion: karpenter.k8s.aws/v1
      kind: EC2NodeClass
      metadata: {name: shop}
      spec: {securityGroupSelectorTerms: [{id: sg-0fedcba9876543210}]}
  - expect:
      pools: {default: {instances: 1, launched: 2}}
      pods: {running: 1, evicted: 1}
      within: boot + 45 scan
  - hold: {pools: {default: {launched: 2}}, for: 35 scan}
