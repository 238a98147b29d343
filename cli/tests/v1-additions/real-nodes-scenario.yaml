version: 1
description: The keys that describe real regions, prices and nodes.
clouds: [aws]
region: eu-west-1
machines: [{name: x1.large, cpu: 2, memory: 8Gi, price: 0.1, spotPrice: 0.04}]
groups:
  - {name: disks, machine: x1.large, min: 1, max: 2, spot: true, volumeLimit: 3, azure: {windows: true}}
  - {name: tuned, machine: m5.xlarge, max: 2, aws: {image: bottlerocket, cpuOptions: {cores: 2, threadsPerCore: 1}}}
steps:
  - group: {name: tuned, machine: m5.2xlarge}
  - hold: {groups: {disks: {ready: 1}}, for: 2 scan}
