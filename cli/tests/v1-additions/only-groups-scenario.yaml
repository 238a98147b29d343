version: 1
name: only-groups
onlyGroups: true
groups: [{name: lab, machine: {cpu: "2", memory: 8Gi}, max: 3}]
