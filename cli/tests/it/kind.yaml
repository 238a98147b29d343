# What a one-node kind cluster holds when it has come up.
- apiVersion: v1
  kind: Node
  metadata:
    name: kind-control-plane
    labels:
      kubernetes.io/hostname: kind-control-plane
      kubernetes.io/os: linux
      kubernetes.io/arch: amd64
      node-role.kubernetes.io/control-plane: ""
  # With one node, kind takes the control-plane taint off.
  spec: {providerID: "kind://docker/kind/kind-control-plane"}
  status:
    capacity: &room {cpu: "16", memory: 32Gi, pods: "110"}
    allocatable: *room
    conditions: [{type: Ready, status: "True", reason: KubeletReady}]
- apiVersion: coordination.k8s.io/v1
  kind: Lease
  metadata: {name: kind-control-plane, namespace: kube-node-lease}
  spec: {holderIdentity: kind-control-plane, leaseDurationSeconds: 40}
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: kube-proxy, namespace: kube-system}
  spec:
    selector: {matchLabels: {k8s-app: kube-proxy}}
    template:
      metadata: {labels: {k8s-app: kube-proxy}}
      spec:
        hostNetwork: true
        priorityClassName: system-node-critical
        nodeSelector: {kubernetes.io/os: linux}
        tolerations: [{operator: Exists}]
        containers: [{name: kube-proxy, image: kube-proxy}]
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: kindnet, namespace: kube-system}
  spec:
    selector: {matchLabels: {app: kindnet}}
    template:
      metadata: {labels: {app: kindnet}}
      spec:
        hostNetwork: true
        nodeSelector: {kubernetes.io/os: linux}
        tolerations: [{operator: Exists}]
        containers:
          - {name: kindnet-cni, image: kindnetd, resources: {requests: {cpu: 100m, memory: 50Mi}}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: coredns, namespace: kube-system}
  spec:
    replicas: 2
    selector: {matchLabels: {k8s-app: kube-dns}}
    template:
      metadata: {labels: {k8s-app: kube-dns}}
      spec:
        priorityClassName: system-cluster-critical
        nodeSelector: {kubernetes.io/os: linux}
        tolerations:
          - {key: CriticalAddonsOnly, operator: Exists}
          - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
        containers:
          - {name: coredns, image: coredns, resources: {requests: {cpu: 100m, memory: 70Mi}}}
