# Version 1 as it was released. Never edit this file: add another.
version: 1
groups:
  - {name: web, machine: m5.large, max: 3}
steps:
  - deploy: {name: api}
  - load: {workload: api, csv: table.csv, column: requests}
