version: 1
description: A day of load, with three more groups to choose from.
world: world.yaml
groups:
  - {name: general-big, machine: c6i.8xlarge, max: 10, zones: [us-east-1a], labels: {role: general}}
  - {name: general-mem, machine: r6i.2xlarge, max: 25, zones: [us-east-1b], labels: {role: general}}
  - {name: general-amd, machine: m6a.2xlarge, max: 25, zones: [us-east-1c], labels: {role: general}}
timers: {boot: 2m}
steps:
  - load: {workload: shop-00, usage: {cpu: 350m}, per: 50, csv: day.csv}
  - load: {workload: shop-01, usage: {cpu: 700m}, per: 50, csv: day.csv}
  - load: {workload: shop-02, usage: {cpu: 525m}, per: 50, csv: day.csv}
  - load: {workload: shop-03, usage: {cpu: 175m}, per: 50, csv: day.csv}
  - load: {workload: shop-04, usage: {cpu: 350m}, per: 50, csv: day.csv}
  - load: {workload: shop-05, usage: {cpu: 700m}, per: 50, csv: day.csv}
  - load: {workload: shop-06, usage: {cpu: 525m}, per: 50, csv: day.csv}
  - load: {workload: shop-07, usage: {cpu: 175m}, per: 50, csv: day.csv}
  - load: {workload: shop-08, usage: {cpu: 350m}, per: 50, csv: day.csv}
  - load: {workload: shop-09, usage: {cpu: 700m}, per: 50, csv: day.csv}
  - load: {workload: shop-10, usage: {cpu: 525m}, per: 50, csv: day.csv}
  - load: {workload: shop-11, usage: {cpu: 175m}, per: 50, csv: day.csv}
  - load: {workload: worker-0, usage: {cpu: 700m}, per: 75, csv: day.csv}
  - load: {workload: worker-1, usage: {cpu: 700m}, per: 75, csv: day.csv}
  - wait: 24h
