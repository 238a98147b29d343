version: 1
name: false-read
groups:
  - {name: lab, machine: m5.large, min: 1, max: 3}
faults:
  - {kind: false-read, hides: instances}
