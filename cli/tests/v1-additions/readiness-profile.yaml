version: 1
name: readiness
command: [sh]
listensEverywhere: true
fixedTimers: [provision]
definitions:
  - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: cores.example.com}}
ready:
  - {apiVersion: example.com/v1, kind: Core, namespace: ops, name: main, condition: Ready}
wiring: [{via: native}]
