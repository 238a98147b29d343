# Version 1 as it was released. Never edit this file: add another.
version: 1
name: version-1
extends: autoscaler-flags
command: [sh, "${profileDir}/core.sh"]
features: [drain, pricing, restart]
args:
  - --kubeconfig=${kubeconfig}
  - --as=${identity}-${seed}-${cloud}
  - --elect=${leaderElect},${expanderChain},${callDeadline}
  - --times=${2 backoff + 1s},${max(0.5 scan, 1s)},${seconds(scan)},$$
  - --most=${core.maxNodes}
env:
  LEVEL: "2"
  STRICT: "true"
files:
  core.conf: |
    home=${dir}
objects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: own, labels: {major: "1"}}}
priorityConfigMap: false
timers: {scan: 300ms, boot: 2s, provision: 20s, backoff: 6s, unneeded: 7s}
scenarioTimers:
  slow-boot: {boot: 9s}
productionTimers: {scan: 30s}
timerFlags: {--loop: scan}
unscaledFlags: [--grace]
waitFlags: [--longest-backoff]
reservedFlags: [--account]
slack: 9s
surge: 2
lease: {namespace: ops, name: leader}
wiring:
  - via: externalgrpc
    args: ["--provider=${grpc}"]
  - via: native
    cloud: gce
    lacks: [pricing]
    args: ["--nodes=${groups}"]
    env: {ENDPOINT: "${mock.url}", HOST: "${mock.address}"}
    files: {trust.conf: "${mock.authority}"}
    timers: {scan: 400ms}
    slack: 11s
knownDeviations:
  - {scenario: throttling, via: native, cloud: gce, rule: call-budget, version: "0.30", reason: It retries at once., intermittent: true}
