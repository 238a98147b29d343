version: 1
name: dry-run
description: In a dry run a pod stays pending and an empty node stays, with no taint.
core:
  dryRun: true
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}}
  - {name: idle, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}
steps:
  - deploy: {name: web, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - hold:
      total: {target: 2, launched: 0, terminated: 0, tainted: 0}
      for: unneeded + 15 scan
