version: 1
name: false-read
groups:
  - {name: lab, min: 1, max: 3}
faults:
  - {kind: false-read, hides: instances}
