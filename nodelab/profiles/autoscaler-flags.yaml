# The flags that Cluster Autoscaler and `nodelab autoscale` share. With production's timers, each
# time below is Cluster Autoscaler's default.
version: 1
name: autoscaler-flags
timerFlags:
  --scan-interval: scan
  --max-node-provision-time: provision
  --initial-node-group-backoff-duration: backoff
  --scale-down-unneeded-time: unneeded
  --scale-down-delay-after-add: unneeded
# A Lease counts in whole seconds.
unscaledFlags:
  - --leader-elect-lease-duration
  - --leader-elect-renew-deadline
  - --leader-elect-retry-period
waitFlags:
  - --max-node-group-backoff-duration
  - --new-pod-scale-up-delay
  - --max-node-startup-time
  - --scale-down-unready-time
  - --scale-down-delay-after-failure
reservedFlags:
  - --kubeconfig
  - --address
  - --cloud-provider
  - --nodes
  - --node-group-auto-discovery
gpuLimitFlag: --gpu-total
keepEmptyFlags:
  --scale-down-enabled: when-false
  --cores-total: with-minimum
  --memory-total: with-minimum
  --gpu-total: with-minimum
  --scale-down-utilization-threshold: when-zero
  --scale-down-gpu-utilization-threshold: when-zero
  --max-scale-down-parallelism: when-zero
args:
  - --max-node-startup-time=${provision}
  - --max-node-group-backoff-duration=${6 backoff}
  - --node-group-backoff-reset-timeout=${36 backoff}
  - --scale-down-unready-time=${2 unneeded}
  - --scale-down-delay-after-failure=${18 scan}
  - --unremovable-node-recheck-timeout=${0.5 unneeded}
  - --node-delete-delay-after-taint=${max(0.5 scan, 1s)}
  - --max-pod-eviction-time=${12 scan}
  - --leader-elect=${leaderElect}
  - --leader-elect-lease-duration=${max(1.5 scan, 3s)}
  - --leader-elect-renew-deadline=${max(scan, 2s)}
  - --leader-elect-retry-period=${max(0.2 scan, 400ms)}
  - --expander=${expanderChain}
  - --balance-similar-node-groups=${core.balance}
  - --enforce-node-group-min-size=${core.enforceMinimum}
  - --max-nodes-total=${core.maxNodes}
  - --cores-total=0:${core.maxCpus}
  - --memory-total=0:${core.maxMemoryGib}
  - --expendable-pods-priority-cutoff=${core.expendableBelow}
  - --startup-taint=${core.startupTaints}
  - --dry-run=${core.dryRun}
  - --strategy=${strategy}
priorityConfigMap: true
# Made for the core, so that they carry nodelab's label and go with the scenario.
objects:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {namespace: kube-system, name: cluster-autoscaler-status}
  - apiVersion: coordination.k8s.io/v1
    kind: Lease
    metadata: {namespace: kube-system, name: cluster-autoscaler}
