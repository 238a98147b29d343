version: 1
description: A budget of no nodes holds for the first 50 minutes of each hour, and a run starts on the hour. The empty node goes after them.
catalogue: {machines: [c5a.large], zones: [a], instances: [{pool: default, machine: c5a.large}]}
setup:
  - apply: {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: default}, spec: {disruption: {budgets: [{nodes: "0", schedule: "@hourly", duration: 50m}]}}}
steps:
  - hold: {pools: {default: {instances: 1}}, for: 49m}
  - expect: {pools: {default: {instances: 0}}, within: 5m}
