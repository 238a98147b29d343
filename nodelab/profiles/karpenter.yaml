# The unmodified Karpenter for AWS, 1.14.
version: 1
name: karpenter
command: [karpenter]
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
      AWS_REGION: us-east-1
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
