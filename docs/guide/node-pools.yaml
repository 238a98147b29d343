# What the groups of the sample cluster might become: a NodePool for each role.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    metadata:
      labels: {role: general}
    spec:
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c6i.xlarge, c6i.2xlarge, c6i.4xlarge, c6i.8xlarge, m6a.xlarge, m6a.2xlarge, m6a.4xlarge, m6i.2xlarge, r6i.2xlarge]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: system}
spec:
  template:
    metadata:
      labels: {role: system}
    spec:
      taints: [{key: CriticalAddonsOnly, value: "true", effect: NoSchedule}]
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m6i.large]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: spot}
spec:
  template:
    metadata:
      labels: {role: spot}
    spec:
      taints: [{key: spot, value: "true", effect: NoSchedule}]
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.2xlarge, m5a.2xlarge, m5d.2xlarge, m6i.2xlarge]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: gpu}
spec:
  template:
    metadata:
      labels: {role: gpu, eks.amazonaws.com/nodegroup: gpu}
    spec:
      taints: [{key: nvidia.com/gpu, value: "true", effect: NoSchedule}]
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [g5.2xlarge]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: arm}
spec:
  template:
    metadata:
      labels: {role: arm}
    spec:
      taints: [{key: arch, value: "arm64", effect: NoSchedule}]
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [arm64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m7g.xlarge, m7g.2xlarge]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: data}
spec:
  template:
    metadata:
      labels: {role: data}
    spec:
      taints: [{key: data, value: "true", effect: NoSchedule}]
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [r6i.2xlarge]}
