version: 1
description: The load rises fourfold in half an hour, and a tenth of boots take 12 minutes.
world: world.yaml
nodePools: node-pools.yaml
timers: {boot: 2m}
faults:
  - {kind: slow-boot, delay: 12m, probability: 0.1}
steps:
  - load: {workload: shop-00, usage: {cpu: 350m}, per: 50, ramp: &rise {from: 300, to: 1200, over: 30m}}
  - load: {workload: shop-01, usage: {cpu: 700m}, per: 50, ramp: *rise}
  - load: {workload: shop-02, usage: {cpu: 525m}, per: 50, ramp: *rise}
  - load: {workload: shop-03, usage: {cpu: 175m}, per: 50, ramp: *rise}
  - load: {workload: shop-04, usage: {cpu: 350m}, per: 50, ramp: *rise}
  - load: {workload: shop-05, usage: {cpu: 700m}, per: 50, ramp: *rise}
  - load: {workload: shop-06, usage: {cpu: 525m}, per: 50, ramp: *rise}
  - load: {workload: shop-07, usage: {cpu: 175m}, per: 50, ramp: *rise}
  - load: {workload: shop-08, usage: {cpu: 350m}, per: 50, ramp: *rise}
  - load: {workload: shop-09, usage: {cpu: 700m}, per: 50, ramp: *rise}
  - load: {workload: shop-10, usage: {cpu: 525m}, per: 50, ramp: *rise}
  - load: {workload: shop-11, usage: {cpu: 175m}, per: 50, ramp: *rise}
  - load: {workload: worker-0, usage: {cpu: 700m}, per: 75, ramp: *rise}
  - load: {workload: worker-1, usage: {cpu: 700m}, per: 75, ramp: *rise}
  - wait: 1h
