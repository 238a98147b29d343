version: 1
description: A Job with a deadline ends, and its nodes go.
groups: [{name: batch, machine: {cpu: 2, memory: 8Gi}, min: 0, max: 10}]
steps:
  - apply:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: etl}
      spec: {parallelism: 3, completions: 3, activeDeadlineSeconds: 600, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a, resources: {requests: {cpu: 1500m}}}]}}}
  - wait: 2h
  - expect: {groups: {batch: {target: 0}}, within: 1m}
