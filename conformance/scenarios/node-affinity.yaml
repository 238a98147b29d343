version: 1
name: node-affinity
description: Required node affinity rules out two of three groups, one by `NotIn` and one by `Gt`.
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: old, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {tier: web, generation: "4"}}
  - {name: batch, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {tier: batch, generation: "6"}}
  - {name: new, machine: {cpu: 4, memory: 16Gi}, max: 3, labels: {tier: web, generation: "6"}}
steps:
  - deploy:
      name: web
      requests: {cpu: 1500m}
      spec:
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - matchExpressions:
                    - {key: tier, operator: NotIn, values: [batch]}
                    - {key: generation, operator: Gt, values: ["5"]}
  - expect:
      groups: {old: {peak: 0}, batch: {peak: 0}, new: {ready: 1, peak: 1}}
      pods: {running: 1}
      within: boot + 5 scan
