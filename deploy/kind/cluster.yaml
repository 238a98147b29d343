# From the repository's root: kind create cluster --config deploy/kind/cluster.yaml
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: nodelab
networking:
  # nodelab uses a cluster on loopback without being told its context.
  apiServerAddress: 127.0.0.1
  # kindnet panics when it cannot add a route to a Node, and the mock's Nodes are on no network.
  # One real node needs no routes, so it gets a fixed CNI configuration.
  disableDefaultCNI: true
  podSubnet: 10.244.0.0/16
nodes:
  - role: control-plane
    extraMounts:
      - hostPath: deploy/kind/cni.conflist
        containerPath: /etc/cni/net.d/10-nodelab.conflist
        readOnly: true
