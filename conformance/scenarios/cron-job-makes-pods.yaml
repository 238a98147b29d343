version: 1
description: A CronJob makes pods, and the group grows for them.
groups: [{name: batch, machine: {cpu: 2, memory: 8Gi}, min: 0, max: 10}]
steps:
  - apply:
      apiVersion: batch/v1
      kind: CronJob
      metadata: {name: etl}
      spec: {schedule: "*/10 * * * *", jobTemplate: {spec: {parallelism: 5, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a, resources: {requests: {cpu: 1500m}}}]}}}}}
  - expect: {groups: {batch: {ready: 5..}}, within: 30m}
