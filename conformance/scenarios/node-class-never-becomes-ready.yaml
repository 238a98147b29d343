version: 1
name: node-class-never-becomes-ready
description: The preferred pool has a node class that selects no subnet. It launches nothing, and the other pool takes the pod without delay.
features: [node-classes]
catalogue:
  machines: [m5a.large]
setup:
  - apply:
      apiVersion: karpenter.k8s.aws/v1
      kind: EC2NodeClass
      metadata: {name: broken, annotations: {nodelab.dev/unfurnished: "true"}}
      spec:
        role: shop-nodes
        amiSelectorTerms: [{alias: bottlerocket@latest}]
        subnetSelectorTerms: [{tags: {karpenter.sh/discovery: broken}}]
        securityGroupSelectorTerms: [{id: sg-0123456789abcdef0}]
  - apply:
      apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata: {name: preferred}
      spec:
        weight: 50
        template:
          spec:
            nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: broken}
            requirements:
              - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
  - apply:
      apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata: {name: default}
      spec:
        template:
          spec:
            requirements:
              - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
steps:
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: boot + 5 scan}
  - hold:
      pools: {preferred: {peak: 0}, default: {launched: 1}}
      pods: {running: 1}
      for: 20 scan
