version: 1
groups: [{name: web, machine: m5.large, max: 3}]
