# The unmodified Cluster Autoscaler, 1.35 or newer.
version: 1
name: cluster-autoscaler
extends: autoscaler-flags
command: [cluster-autoscaler]
versionAfter: "] Cluster Autoscaler "
# Not leader-election: a replica's identity is its host name, so two on one host would both lead.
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
reservedFlags: [--cloud-config, --kubernetes]
# These timers and the slack are for the wall clock. On virtual time it has its own defaults.
timers: {scan: 500ms, boot: 2s, provision: 30s, backoff: 10s, unneeded: 10s}
scenarioTimers:
  # A real node replaces its group's template once it has been Ready for a minute.
  real-node-is-smaller-than-predicted: {scan: 2s, boot: 35s, provision: 90s, unneeded: 40s}
  # The node must still be booting when the next process has started.
  crash-between-launch-and-record: {boot: 8s, provision: 60s}
  # A slow loop could miss the whole of a short boot.
  spot-eviction-lowers-capacity: {boot: 6s}
  warm-pool-is-not-capacity: {boot: 6s}
  # The quota is lifted a boot after the pods come, and a slow first loop must have met it by then.
  quota-exhaustion: {boot: 8s}
# A drain polls every 5 s and retries an eviction after 10 s, whatever the flags.
slack: 11s
args:
  - --kubeconfig=${kubeconfig}
  - --address=127.0.0.1:0
  - --v=2
wiring:
  - via: externalgrpc
    args:
      - --cloud-provider=externalgrpc
      - --cloud-config=${dir}/cloud.yaml
      # It ignores these by itself only with its own provider of each cloud.
      - --balancing-ignore-label=topology.ebs.csi.aws.com/zone
      - --balancing-ignore-label=topology.k8s.aws/zone-id
      - --balancing-ignore-label=eks.amazonaws.com/nodegroup
      - --balancing-ignore-label=alpha.eksctl.io/instance-id
      - --balancing-ignore-label=alpha.eksctl.io/nodegroup-name
      - --balancing-ignore-label=k8s.amazonaws.com/eniConfig
      - --balancing-ignore-label=lifecycle
      - --balancing-ignore-label=agentpool
      - --balancing-ignore-label=kubernetes.azure.com/agentpool
      - --balancing-ignore-label=aksEngineVersion
      - --balancing-ignore-label=creationSource
      - --balancing-ignore-label=poolName
      - --balancing-ignore-label=resourceNameSuffix
      - --balancing-ignore-label=kubernetes.azure.com/node-image-version
      - --balancing-ignore-label=kubernetes.azure.com/consolidated-additional-properties
      - --balancing-ignore-label=topology.disk.csi.azure.com/zone
      - --balancing-ignore-label=topology.gke.io/zone
      - --balancing-ignore-label=cloud.google.com/gke-nodepool
    files:
      cloud.yaml: |
        address: ${grpc}
        grpc_timeout: ${callDeadline}

  - via: native
    cloud: aws
    lacks: [pricing]
    # It reads the groups once a minute, whatever the flags, and knows no new instance until then.
    timers: {scan: 5s, boot: 10s, provision: 180s, backoff: 60s, unneeded: 60s}
    slack: 70s
    args:
      - --cloud-provider=aws
      - --cloud-config=${dir}/cloud.conf
      - --node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/nodelab
    env:
      AWS_REGION: ${region}
      AWS_ENDPOINT_URL: ${mock.url}
      AWS_ACCESS_KEY_ID: nodelab
      AWS_SECRET_ACCESS_KEY: nodelab
    files:
      # A service without its section would be looked for at AWS.
      cloud.conf: |
        [ServiceOverride "autoscaling"]
        Service=autoscaling
        Region=${region}
        SigningRegion=${region}
        URL=${mock.url}
        [ServiceOverride "ec2"]
        Service=ec2
        Region=${region}
        SigningRegion=${region}
        URL=${mock.url}
        [ServiceOverride "eks"]
        Service=eks
        Region=${region}
        SigningRegion=${region}
        URL=${mock.url}

  - via: native
    cloud: azure
    lacks: [pricing]
    args:
      - --cloud-provider=azure
      - --cloud-config=${dir}/azure.json
      - --node-group-auto-discovery=label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=nodelab
    env:
      IDENTITY_ENDPOINT: ${mock.url}/msi/token
    files:
      # Without a subscription it would ask the metadata service for one.
      azure.json: |
        {
          "subscriptionId": "00000000-0000-0000-0000-000000000000",
          "resourceGroup": "MC_Nodelab_eastus",
          "location": "${region}",
          "hostedResourceProxyURL": "${mock.url}",
          "useManagedIdentityExtension": true,
          "enableVmssFlex": true,
          "enableVMSSEtag": true,
          "enableFastDeleteOnFailedProvisioning": true
        }

  - via: native
    cloud: gce
    # Its prices are a table of its own, not the mock's.
    lacks: [pricing]
    # It exits when it is given a regional group.
    onlyZonalGroups: true
    args:
      - --cloud-provider=gce
      - --cloud-config=${dir}/gce.conf
      - --regional
      - --nodes=${groups}
      # Each of the mock's groups is a pool of its own.
      - --balancing-ignore-label=cloud.google.com/gke-nodepool
    env:
      # It has no endpoint setting. This makes its base URL https://compute.nodelab@ADDRESS/, in
      # which `compute.nodelab` is only a user name.
      GOOGLE_CLOUD_UNIVERSE_DOMAIN: nodelab@${mock.address}
      SSL_CERT_FILE: ${mock.authority}
      GCE_METADATA_HOST: ${mock.address}
    files:
      gce.conf: |
        [global]
        project-id=nodelab
        local-zone=${region}

  - via: native
    cloud: clusterapi
    lacks: [pricing]
    # Each loop reads every group's scale many times over.
    timers: {scan: 2s, boot: 4s, provision: 60s, backoff: 20s, unneeded: 20s}
    args:
      - --cloud-provider=clusterapi
      - --cloud-config=${dir}/management.yaml
      - --node-group-auto-discovery=clusterapi:clusterName=nodelab
    files:
      management.yaml: |
        apiVersion: v1
        kind: Config
        current-context: mock
        clusters: [{name: mock, cluster: {server: "${mock.url}"}}]
        contexts: [{name: mock, context: {cluster: mock}}]

  # What the wall clock's short timers need.
  - via: externalgrpc
    clock: wall
    args: &hurried
      - --kube-client-qps=500
      - --kube-client-burst=1000
      - --frequent-loops-enabled=false
      # Naming any scheduler ends a fixed wait for more pods: 2 s, or 30 s for GPU pods.
      - --bypassed-scheduler-names=no-such-scheduler
  - {via: native, clock: wall, args: *hurried}
  - via: native
    cloud: azure
    clock: wall
    env:
      AZURE_VMSS_CACHE_TTL: ${seconds(6 scan)}
      AZURE_VMSS_VMS_CACHE_TTL: ${seconds(6 scan)}
      AZURE_GET_VMSS_SIZE_REFRESH_PERIOD: ${seconds(6 scan)}
  - via: native
    cloud: gce
    clock: wall
    args: ["--gce-mig-instances-min-refresh-wait-time=${0.5 scan}"]

# docs/results.md has the place of each cause in its source.
knownDeviations:
  - scenario: interruption-taint-is-not-the-template
    rule: expect
    version: 1.36.1
    reason: It takes a group's template from one of its Nodes, with that Node's passing taint.
  - scenario: template-changes-to-a-larger-type
    rule: expect
    version: 1.36.1
    reason: It takes a group's template from one of its Nodes, which has the old type.
  - scenario: multi-zone-group-third-zone
    rule: expect
    version: 1.36.1
    reason: It has one template for a group, in a zone that has a Node already.
  - scenario: sliced-gpu-node-is-ready
    rule: expect
    version: 1.36.1
    reason: It counts a GPU Node without a whole GPU as unready, so its scale-up times out.
  - scenario: unhealthy-pod-under-always-allow
    rule: expect
    version: 1.36.1
    reason: It does not read a budget's unhealthyPodEvictionPolicy.
  - scenario: aks-overlay-from-zero
    rule: hold
    via: native
    version: 1.36.1
    reason: Its template of an empty scale set has all of the VM's memory as allocatable.
  - scenario: missing-provider-id
    version: 1.36.1
    reason: >-
      It matches instances to Nodes by providerID alone, so it takes this one for unregistered and
      deletes it without a drain.
  - scenario: kube-api-stale-pod-watch
    version: 1.36.1
    reason: >-
      After it has tainted a node, it looks for pods only in what its watch has shown. It ends the
      node under a pod whose event is late.
  - scenario: tolerate-all-pod-is-not-chased
    clock: wall
    version: 1.36.1
    reason: &lists-once >-
      It lists a node's pods once, before the drain. A replacement that tolerates its taint lands on
      the node, and is lost with it.
  - {scenario: tolerate-all-pod-is-not-evicted-for-ever, clock: wall, version: 1.36.1, reason: *lists-once}
  - scenario: hung-delete-across-a-restart
    cloud: azure
    version: 1.36.1
    reason: &reopens >-
      It opens a node again while a delete that it has sent may still land, and pods are lost with
      it.
  - {scenario: hung-delete-across-a-restart, cloud: gce, version: 1.36.1, reason: *reopens}
  - {scenario: hung-delete-keeps-the-node-closed, via: native, cloud: gce, version: 1.36.1, reason: *reopens}
  - {scenario: hung-delete-outlives-its-instance, via: native, cloud: gce, version: 1.36.1, reason: *reopens}
  - scenario: kube-api-node-errors-mid-removal
    version: 1.36.1
    reason: &taint-stays >-
      It tries only once to take its taint off after a failed removal, and not at all if the reply
      to the taint was lost.
  - {scenario: kube-api-lost-node-reply, clock: wall, version: 1.36.1, reason: *taint-stays}
  - scenario: operators-cordon-survives-a-failed-delete
    version: 1.36.1
    reason: >-
      After a failed removal it lifts the node's cordon, whoever set it.
  - scenario: crash-between-launch-and-record
    version: 1.36.1
    reason: &forgets >-
      It counts a booting node as upcoming only while this process remembers a successful scale-up
      for it, so it launches another.
  - {scenario: slow-remote-provider-past-deadline, via: externalgrpc, version: 1.36.1, reason: *forgets}
  - {scenario: slow-remote-provider-past-deadline, via: native, cloud: gce, clock: virtual, version: 1.36.1, reason: *forgets}
  - {scenario: spot-eviction-lowers-capacity, version: 1.36.1, reason: *forgets}
  - {scenario: hung-increase-across-a-restart, via: native, cloud: gce, version: 1.36.1, reason: *forgets}
  - {scenario: hung-increase-is-not-repeated, via: native, cloud: gce, version: 1.36.1, reason: *forgets}
  - scenario: partly-failed-group-counts-toward-limits
    intermittent: true
    version: 1.36.1
    reason: >-
      The booting nodes of a group that is backed off do not count toward its limits.
  - scenario: warm-pool-is-not-capacity
    version: 1.36.1
    reason: >-
      It tells a starting Node by its age, so the old Node of a warm instance that is waking counts
      as unready and not as upcoming, and it launches another.
  - scenario: unjoined-capacity-counts-toward-limits
    version: 1.36.1
    reason: >-
      It applies the minimum to the target, so it removes the only working node while instances that
      never joined hold the places, and then keeps one of those.
  - scenario: unregistered-instance-at-minimum
    version: 1.36.1
    reason: >-
      Without --force-delete-unregistered-nodes it leaves an unregistered instance in a group at its
      minimum.
  - scenario: backoff-reaches-the-last-resort
    intermittent: true
    version: 1.36.1
    reason: &no-backoff >-
      When a scale-up times out in the very loop that finds its instance long unregistered, it is
      taken for a success, and the group is tried again with no backoff.
  - {scenario: exhausted-zone-is-skipped, via: native, cloud: clusterapi, intermittent: true, version: 1.36.1, reason: *no-backoff}
  - {scenario: quota-shortfall-is-given-back, via: native, cloud: clusterapi, intermittent: true, version: 1.36.1, reason: *no-backoff}
  - scenario: remade-node-waits-its-own-time
    version: 1.36.1
    reason: >-
      It keeps a node's unneeded time by name, so a new Node of that name inherits it.
  - scenario: deallocated-vms-do-not-block-growth
    intermittent: true
    version: 1.36.1
    reason: >-
      Deallocated VMs count as starting while their Nodes are young, and then as so many unready
      nodes that it stops.
  - scenario: slow-termination
    via: native
    cloud: aws
    version: 1.36.1
    reason: &terminating >-
      The Node of an instance that is terminating counts as ready, which hides the node that it has
      just asked for.
  - {scenario: slow-termination, via: native, cloud: clusterapi, version: 1.36.1, reason: *terminating}
  - scenario: stale-reads
    via: native
    cloud: gce
    version: 1.36.1
    reason: &stale-read >-
      It reads the size again just after a scale-up, and takes a stale answer for the truth.
  - {scenario: cancel-under-stale-reads, via: native, cloud: gce, version: 1.36.1, reason: *stale-read}
  - {scenario: stale-reads, via: native, cloud: clusterapi, version: 1.36.1, reason: *stale-read}
  - {scenario: cancel-under-stale-reads, via: native, cloud: clusterapi, version: 1.36.1, reason: *stale-read}
  - scenario: delete-while-aws-rebalances
    via: native
    cloud: aws
    version: 1.36.1
    reason: >-
      It deletes the instance that a rebalance is replacing, and AWS then ends a busy one.
  - scenario: registration-timeout
    via: native
    cloud: azure
    clock: virtual
    version: 1.36.1
    reason: &stale-size >-
      It goes by a cached size that has since fallen, also by its own deletes of unregistered
      instances, and writes the same total again after the ETag is refused.
  - {scenario: three-stage-incident, via: native, cloud: azure, clock: virtual, version: 1.36.1, reason: *stale-size}
  - {scenario: preemption-just-before-a-delete, via: native, cloud: azure, intermittent: true, version: 1.36.1, reason: *stale-size}
  - {scenario: spot-eviction-lowers-capacity, via: native, cloud: azure, intermittent: true, version: 1.36.1, reason: *stale-size}
  - {scenario: unjoined-capacity-counts-toward-limits, via: native, cloud: azure, version: 1.36.1, reason: *stale-size}
  - scenario: hung-delete-keeps-the-node-closed
    via: native
    cloud: azure
    rule: no-runaway
    intermittent: true
    version: 1.36.1
    reason: >-
      It writes a new size that still counts a VM whose delete is under way, so that VM is bought
      again when the delete lands first.
  - scenario: foreign-groups-and-nodes
    via: native
    cloud: gce
    version: 1.36.1
    reason: &foreign-id >-
      One Node whose providerID is not GCE's fails every scale-up and scale-down.
  - {scenario: restart-after-cordon, via: native, cloud: gce, version: 1.36.1, reason: *foreign-id}
  - scenario: brief-throttle-on-resizes
    via: native
    cloud: gce
    version: 1.36.1
    reason: >-
      It takes a throttled resize for a failed one, and backs the group off for ever longer.
  - scenario: spot-fallback
    via: native
    cloud: clusterapi
    version: 1.36.1
    reason: &conditions >-
      It does not read a Machine's failure conditions, so it waits out the provisioning timeout.
  - {scenario: spot-stockout-falls-back, via: native, cloud: clusterapi, version: 1.36.1, reason: *conditions}
  - {scenario: failed-allocation-falls-back-quickly, via: native, cloud: clusterapi, version: 1.36.1, reason: *conditions}
  - {scenario: hpa-spike-during-stockout, via: native, cloud: clusterapi, version: 1.36.1, reason: *conditions}
  - scenario: rollout-waits-for-a-dead-machine
    via: native
    cloud: clusterapi
    version: 1.36.1
    reason: &rollout >-
      It lowers the replicas to remove an unregistered Machine during a rollout, and Cluster API
      ends a busy Machine of the old set.
  - {scenario: rollout-waits-for-an-unregistered-machine, via: native, cloud: clusterapi, version: 1.36.1, reason: *rollout}
  - scenario: cloud-outage
    via: native
    cloud: clusterapi
    version: 1.36.1
    reason: &hammers >-
      It reads each group's scale many times a loop, whatever the last answer was.
  - {scenario: throttling, via: native, cloud: clusterapi, version: 1.36.1, reason: *hammers}
  - {scenario: throttle-after-a-slow-api, via: native, cloud: clusterapi, version: 1.36.1, reason: *hammers}
  - scenario: daemon-set-overhead
    via: native
    cloud: clusterapi
    clock: virtual
    intermittent: true
    version: 1.36.1
    reason: &slow >-
      It reads each group's scale many times a loop, at five requests a second, so a loop takes too
      long.
  - {scenario: expander-least-waste, via: native, cloud: clusterapi, clock: virtual, intermittent: true, version: 1.36.1, reason: *slow}
  - {scenario: expander-priority, via: native, cloud: clusterapi, clock: virtual, intermittent: true, version: 1.36.1, reason: *slow}
  - {scenario: expander-random, via: native, cloud: clusterapi, clock: virtual, intermittent: true, version: 1.36.1, reason: *slow}
  - {scenario: node-affinity, via: native, cloud: clusterapi, clock: virtual, intermittent: true, version: 1.36.1, reason: *slow}
  - {scenario: more-groups-than-a-page, via: native, cloud: clusterapi, clock: virtual, intermittent: true, version: 1.36.1, reason: *slow}
  - scenario: registration-timeout
    via: native
    cloud: clusterapi
    clock: virtual
    version: 1.36.1
    reason: &flaps >-
      It lowers the replicas for an unregistered Machine and raises them again before Cluster API
      has acted, so the Machine stays and it does so for ever.
  - {scenario: quota-exhaustion, via: native, cloud: clusterapi, clock: virtual, version: 1.36.1, reason: *flaps}
  - {scenario: stockout-ends, via: native, cloud: clusterapi, clock: virtual, version: 1.36.1, reason: *flaps}
  - {scenario: stockout-is-given-back, via: native, cloud: clusterapi, clock: virtual, version: 1.36.1, reason: *flaps}
