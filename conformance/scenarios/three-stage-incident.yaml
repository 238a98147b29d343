version: 1
name: three-stage-incident
description: A release meets a template that lacks a label, then instances that cannot register, and at night a debug pod and a strict budget. Each stage ends when its cause is fixed.
features: [drain]
groups:
  - {name: general, machine: {cpu: 4, memory: 16Gi}, min: 6, max: 6}
  - {name: ssd, machine: {cpu: 4, memory: 16Gi}, max: 24, hiddenLabels: {disk: ssd}}
faults:
  - {id: bootstrap-credential, kind: never-registers}
setup:
  - deploy: {name: api, replicas: 20, requests: {cpu: 900m}}
  - expect: {pods: {running: 20}, within: 10 scan}
steps:
  # 1. The new pods need a label that the group's nodes would have and its template does not.
  - deploy: {name: release, replicas: 40, requests: {cpu: 900m}, spec: {nodeSelector: {disk: ssd}}}
  - hold: {groups: {ssd: {target: 0}}, for: 10 scan}
  # 2. With the label, instances start and are billed, but cannot register.
  - group: {name: ssd, labels: {disk: ssd}}
  - expect: {groups: {ssd: {launched: 10..}}, within: provision}
  - hold:
      groups: {ssd: {ready: 0, peak: 10}}
      pods: {running: 20, pending: 40}
      for: 0.5 provision
  # 3. With the credential fixed, the dead instances are replaced and traffic recovers.
  - lift: bootstrap-credential
  - expect:
      groups: {ssd: {target: 10, ready: 10, instances: 10}}
      pods: {running: 60}
      within: provision + backoff + 2 boot + 10 scan
  # At night two small pods hold a node each. The cordon and the port steer them there; afterwards
  # they could run on general.
  - scale: {deployment: release, replicas: 0}
  - patch: {group: general, merge: {spec: {unschedulable: true}}}
  - apply:
      - &budget
        apiVersion: policy/v1
        kind: PodDisruptionBudget
        metadata: {name: reports}
        spec: {maxUnavailable: 0, selector: {matchLabels: {app: reports}}}
      - &debug
        apiVersion: v1
        kind: Pod
        metadata: {name: debug}
        spec: &small
          containers: [{name: main, image: pause, ports: [{containerPort: 9000, hostPort: 9000}]}]
  - deploy: {name: reports, spec: *small}
  - expect: {pods: {running: 22, pending: 0}, within: 10 scan}
  - patch: {group: general, merge: {spec: {unschedulable: false}}}
  - expect: {groups: {ssd: {target: 2}}, within: 2 unneeded + 10 scan}
  - hold:
      groups: {ssd: {target: 2}}
      pods: {running: 22, evicted: 0}
      for: unneeded + 5 scan
  - delete: [*debug, *budget]
  - expect:
      groups: {ssd: {target: 0}, general: {originals: 6}}
      pods: {running: 21, evicted: 1}
      within: 3 unneeded + 10 scan
