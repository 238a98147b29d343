# Version 1 as it was released. Never edit this file: add another.
version: 1
name: version-1-pools
command: [sh]
features: [node-pools]
groups: false
swapSurge: 3
wiring:
  - {via: native, cloud: aws}
