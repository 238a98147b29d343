# The unmodified Cluster Autoscaler, 1.35 or newer.
version: 1
name: cluster-autoscaler
extends: autoscaler-flags
command: [cluster-autoscaler]
# Not leader-election: a replica's identity is its host name, so two on one host would both lead.
features:
  - priorities
  - expanders
  - pricing
  - balancing
  - limits
  - enforce-minimum
  - startup-taints
  - gpus
  - placement
  - daemon-sets
  - expendable-pods
  - drain
  - upstream-blockers
  - health
  - restart
reservedFlags: [--cloud-config, --kubernetes]
# A drain polls every 5 s and retries an eviction after 10 s, whatever the flags.
slack: 15s
args:
  - --kubeconfig=${kubeconfig}
  - --address=127.0.0.1:0
  - --v=2
  - --kube-api-content-type=application/json
  - --kube-client-qps=500
  - --kube-client-burst=1000
  - --frequent-loops-enabled=false
  # Naming any scheduler ends a fixed wait for more pods: 2 s, or 30 s for GPU pods.
  - --bypassed-scheduler-names=no-such-scheduler
wiring:
  - via: externalgrpc
    args:
      - --cloud-provider=externalgrpc
      - --cloud-config=${dir}/cloud.yaml
    files:
      cloud.yaml: |
        address: ${grpc}
        grpc_timeout: ${callDeadline}
