version: 1
description: At the peak of the day, one zone loses its machines and has none to give for an hour.
world: world.yaml
timers: {boot: 2m}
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
  - wait: 40m
  - fault: {kind: stockout, zone: us-east-1b, for: 1h}
  - fault: {kind: preempt, zone: us-east-1b, count: 100, for: 1s}
  - wait: 90m
