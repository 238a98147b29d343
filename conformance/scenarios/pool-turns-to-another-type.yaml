version: 1
name: pool-turns-to-another-type
description: The cheaper of two types is out of stock. The pod gets the other, at the latest after the provisioning timeout.
catalogue:
  machines: [c5a.large, m5a.large]
  zones: [a]
faults:
  - {kind: stockout, machine: c5a.large}
# A core that does not go by price may ask for the other type first.
faultsMayMiss: true
setup:
  - apply: on-demand-pool.yaml
steps:
  - deploy: {name: web, requests: {cpu: 1}}
  - expect:
      pools: {default: {launched: 1, machines: {m5a.large: 1}}}
      pods: {running: 1}
      within: provision + boot + 10 scan
