version: 1
description: Pods take the time to start and to finish that they state, and a generic ephemeral volume is made for one.
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}]
setup:
  - apply: {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: kubernetes.io/aws-ebs}
steps:
  - deploy:
      name: slow
      annotations: {nodelab.dev/starts-in: 2m}
      spec:
        volumes:
          - name: scratch
            ephemeral: {volumeClaimTemplate: {spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
  - hold: {pods: {running: 0}, for: 110s}
  - expect: {pods: {running: 1}, within: 20s}
  - apply:
      - apiVersion: batch/v1
        kind: Job
        metadata: {name: short}
        spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a, command: [sleep, "60"]}]}}}
      - apiVersion: batch/v1
        kind: Job
        metadata: {name: long}
        spec:
          template:
            metadata: {annotations: {nodelab.dev/runs-for: 5m}}
            spec: {restartPolicy: Never, containers: [{name: a, image: a}]}
  - expect: {pods: {running: 3}, within: 5s}
  - hold: {pods: {running: 3}, for: 55s}
  - expect: {pods: {running: 2}, within: 10s}
  - hold: {pods: {running: 2}, for: 230s}
  - expect: {pods: {running: 1}, within: 20s}
