version: 1
description: Another cluster's group comes to match the selection. Its machine has no Node here, and is not ended for that.
clouds: [aws, azure, gce]
timers: {provision: 0.5 provision}
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}
  - {name: theirs, machine: {cpu: 2, memory: 8Gi}, max: 5, size: 1, foreign: true}
steps:
  - wait: 3 scan
  - fault: {kind: mistaken-selection}
  - hold: {groups: {theirs: {originals: 1}}, for: provision + 15 scan}
