# Run it with: nodelab conform core --core examples/python-core/profile.yaml
version: 1
name: python-example
command: [python3, -B, "${profileDir}/core.py"]
features: []
timerFlags: {--scan: scan, --provision: provision, --backoff: backoff, --unneeded: unneeded}
reservedFlags: [--kubeconfig, --endpoint]
args:
  - --kubeconfig=${kubeconfig}
wiring:
  - via: native
    cloud: aws
    args: ["--endpoint=${mock.url}"]
