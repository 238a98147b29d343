//! The flags of Cluster Autoscaler 1.36 that have no counterpart in the settings.

const LACKING: &str = "\
    address allowed-scheduler-names async-node-groups aws-use-static-instance-list \
    blocking-system-pod-distruption-timeout bulk-mig-instances-listing-enabled \
    bypassed-scheduler-names capacity-buffer-controller-enabled \
    capacity-buffer-pod-dry-run-enabled capacity-buffer-pod-injection-enabled \
    capacity-quotas-enabled check-capacity-batch-processing check-capacity-processor-instance \
    check-capacity-provisioning-request-batch-timebox \
    check-capacity-provisioning-request-max-batch-size cloud-config cloud-provider cluster-name \
    cluster-snapshot-parallelism clusterapi-cloud-config-authoritative \
    debugging-snapshot-enabled drain-priority-config \
    dynamic-node-delete-delay-after-taint-enabled enable-csi-node-aware-scheduling \
    enable-dynamic-resource-allocation enable-proactive-scaleup enable-provisioning-requests \
    estimator fastpath-binpacking-enabled feature-gates force-delete-failed-nodes \
    force-delete-unregistered-nodes force-ds frequent-loops-enabled gce-concurrent-refreshes \
    gce-mig-instances-min-refresh-wait-time grpc-expander-cert grpc-expander-url \
    kube-api-content-type kube-client-burst kube-client-qps kubeconfig kubernetes \
    leader-elect-resource-lock leader-elect-resource-namespace logging-format logtostderr \
    max-binpacking-time max-bulk-soft-taint-time max-node-skip-eval-time-tracker-enabled \
    max-nodegroup-binpacking-duration max-startup-time min-replica-count \
    node-deletion-batcher-interval node-deletion-candidate-ttl node-group-auto-discovery \
    node-removal-latency-tracking-enabled nodes parallel-scale-up pod-injection-limit \
    predicate-parallelism profiling provisioning-request-initial-backoff-time \
    provisioning-request-max-backoff-cache-size provisioning-request-max-backoff-time \
    record-duplicated-events regional salvo-scale-up salvo-scale-up-budget \
    scale-down-candidates-pool-min-count scale-down-candidates-pool-ratio \
    scale-down-simulation-timeout scale-from-unschedulable scale-up-from-zero \
    scaleup-simulation-for-skipped-node-groups-enabled scheduler-config-file stderrthreshold \
    user-agent v";

pub(super) fn is_lacking(name: &str) -> bool {
    LACKING.split_whitespace().any(|flag| flag == name)
}
