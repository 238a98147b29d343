# The unmodified Karpenter for AWS, 1.14.
version: 1
name: karpenter
command: [karpenter]
# A release names its commit in every line. A build from source names none.
versionAfter: '"commit":"'
groups: false
listensEverywhere: true
features:
  - node-pools
  - pricing
  - early-fallback
  - gpus
  - placement
  - daemon-sets
  - drain
  - restart
  - leader-election
  - repacking
  - interruptions
  - drift
  - expiry
  - node-classes
swapSurge: 1
lease: {namespace: kube-system, name: karpenter-leader-election}
# These three are constants in its code. A NodePool's `consolidateAfter` carries `unneeded`.
fixedTimers: [scan, provision, backoff]
productionTimers: {scan: 10s, provision: 15m, backoff: 3m, unneeded: 10m}
timers: {scan: 10s, boot: 10s, provision: 15m, backoff: 3m, unneeded: 1m}
reservedFlags:
  - --kubeconfig
  - --cluster-name
  - --metrics-port
  - --health-probe-port
  - --leader-election-name
  - --leader-election-namespace
# Settings that a user may change are variables, so that a flag or a variable of theirs wins.
env:
  INTERRUPTION_QUEUE: nodelab
args:
  - --cluster-name=nodelab
  - --leader-election-name=karpenter-leader-election
  - --leader-election-namespace=kube-system
  - --metrics-port=0
  - --health-probe-port=0
wiring:
  - via: native
    cloud: aws
    env:
      AWS_REGION: ${region}
      AWS_ENDPOINT_URL: ${mock.url}
      AWS_ACCESS_KEY_ID: nodelab
      AWS_SECRET_ACCESS_KEY: nodelab
# Every world with a catalogue has NodePool and EC2NodeClass.
definitions:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: nodeclaims.karpenter.sh}
    spec:
      group: karpenter.sh
      scope: Cluster
      names: {kind: NodeClaim, plural: nodeclaims}
      versions:
        - name: v1
          served: true
          storage: true
          subresources: {status: {}}
          schema:
            openAPIV3Schema:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                spec:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    expireAfter: {type: string, default: 720h}
objects:
  - apiVersion: karpenter.k8s.aws/v1
    kind: EC2NodeClass
    metadata: {name: default}
    spec:
      role: KarpenterNodeRole-nodelab
      amiSelectorTerms: [{alias: al2023@latest}]
      subnetSelectorTerms: [{tags: {karpenter.sh/discovery: nodelab}}]
      securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: nodelab}}]
ready:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, name: default, condition: Ready}
knownDeviations:
  - scenario: affinity-to-a-daemon
    rule: expect
    version: 1.14.1
    reason: Its simulation of affinity has no DaemonSet pods on a new node.
  - scenario: pool-undeclared-startup-taint
    rule: no-runaway
    version: 1.14.1
    reason: It takes a taint that the pool does not declare to be lasting, and launches again.
  - scenario: pool-budget-window
    rule: expect
    version: 1.14.1
    reason: It does not manage an instance that it did not launch, whatever the budgets say.
  - scenario: tolerate-all-pod-is-not-chased
    rule: drain-first
    version: 1.14.1
    reason: &tolerates >-
      It does not evict a pod that tolerates its taint, and ends the node under it.
  - {scenario: tolerate-all-pod-is-not-evicted-for-ever, rule: drain-first, version: 1.14.1, reason: *tolerates}
  - scenario: kube-api-stale-pod-watch
    version: 1.14.1
    reason: >-
      It lists the pods of a node from its cache, so it ends one under a pod that its watch has not
      shown.
  - scenario: ownerless-pod-blocks-scale-down
    rule: budgets-hold
    version: 1.14.1
    reason: >-
      It evicts a pod that has no controller like any other.
  - scenario: crash-between-launch-and-record
    version: 1.14.1
    reason: &forgets >-
      It knows an instance only by the reply to its launch. After a restart it launches another, and
      ends the first as an orphan.
  - {scenario: crash-between-launch-and-record-in-a-pool, version: 1.14.1, reason: *forgets}
  - scenario: listing-goes-back-in-time
    version: 1.14.1
    reason: >-
      When the replies to a launch are lost, it launches again under a new client token.
  - scenario: ready-before-network
    version: 1.14.1
    reason: >-
      It takes a Node whose network is unavailable for a finished one, and launches another for the
      pod.
  - scenario: real-node-is-smaller-than-predicted
    rule: hold
    version: 1.14.1
    reason: &smaller >-
      What it learns from a node that is too small waits for a cache of five minutes, and it
      launches that type again meanwhile.
  - {scenario: real-node-is-smaller-than-predicted-in-a-pool, rule: hold, version: 1.14.1, reason: *smaller}
  - scenario: slow-remote-provider
    rule: expect
    version: 1.14.1
    reason: &orphan >-
      It ends an instance as an orphan after 30 s, though the reply to its launch is still on the
      way, and then waits for that instance to join.
  - {scenario: slow-remote-provider-past-deadline, rule: expect, version: 1.14.1, reason: *orphan}
  - scenario: boot-longer-than-default-timeout
    version: 1.14.1
    reason: &fifteen >-
      It ends an instance that has not joined after 15 minutes, and that time cannot be raised.
  - {scenario: boot-longer-than-default-timeout-in-a-pool, version: 1.14.1, reason: *fifteen}
  - scenario: pod-lands-on-node-chosen-as-empty
    rule: expect
    version: 1.14.1
    reason: &commits >-
      It deletes a Node before it drains it, so it never takes a removal back. The node stays closed
      until it can be ended.
  - {scenario: disruption-budget-closes-mid-drain, rule: expect, version: 1.14.1, reason: *commits}
  - {scenario: kube-api-node-errors-mid-removal, rule: expect, version: 1.14.1, reason: *commits}
  - {scenario: failed-delete-is-rolled-back, rule: expect, version: 1.14.1, reason: *commits}
  - {scenario: operator-marks-survive-a-rollback, rule: expect, version: 1.14.1, reason: *commits}
  - {scenario: taint-survives-a-rollback, rule: expect, version: 1.14.1, reason: *commits}
  - scenario: cloud-outage
    rule: call-budget
    version: 1.14.1
    reason: &hammers >-
      Its sweeps back off from 5 ms after an error, so they repeat a failing call many times in the
      first seconds.
  - {scenario: throttling, rule: call-budget, version: 1.14.1, reason: *hammers}
  - scenario: kube-api-latency
    rule: expect
    intermittent: true
    version: 1.14.1
    reason: >-
      It gives a request for its Lease five seconds. When the server takes that long it may lose the
      Lease, exit, and not win it back.
