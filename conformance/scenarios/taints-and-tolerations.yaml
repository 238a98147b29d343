version: 1
name: taints-and-tolerations
description: A tainted group grows for a pod that tolerates the taint, and not for one that does not.
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - name: lab
    machine: {cpu: 2, memory: 8Gi}
    max: 3
    labels: {pool: lab}
    taints: [{key: dedicated, value: batch, effect: NoSchedule}]
steps:
  - deploy: {name: intolerant, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - hold: {groups: {lab: {target: 0}}, for: 15 scan}
  - deploy:
      name: tolerant
      requests: {cpu: 1500m}
      spec:
        nodeSelector: {pool: lab}
        tolerations: [{key: dedicated, value: batch, effect: NoSchedule}]
  - expect:
      groups: {lab: {ready: 1, peak: 1}}
      workloads: {tolerant: {running: 1}, intolerant: {pending: 1}}
      within: boot + 5 scan
