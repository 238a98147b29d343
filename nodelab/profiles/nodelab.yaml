# The reference core as a process of its own.
version: 1
name: nodelab
extends: autoscaler-flags
command: [nodelab, autoscale]
features:
  - priorities
  - expanders
  - pricing
  - give-back
  - early-fallback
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
  - leader-election
  - dry-run
  - node-pools
  - repacking
swapSurge: 1
reservedFlags: [--cloud, --mock, --grpc]
args:
  - --kubeconfig=${kubeconfig}
  - --address=127.0.0.1:0
wiring:
  - via: externalgrpc
    args:
      - --grpc=${grpc}
      - --grpc-timeout=${callDeadline}
    # The protocol knows only groups.
    lacks: [node-pools]
  - via: native
    args:
      - --cloud=${cloud}
      - --mock=${mock.url}
