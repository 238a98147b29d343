version: 1
name: volume-topology
description: A pod's volume can be attached in one rack only. That rack's group grows from zero, though another node has room.
features: [placement]
groups:
  - {name: rack-a, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, labels: {rack: a}}
  - {name: rack-b, machine: {cpu: 4, memory: 16Gi}, max: 3, labels: {rack: b}}
setup:
  - apply:
      - apiVersion: v1
        kind: PersistentVolume
        metadata: {name: data}
        spec:
          capacity: {storage: 1Gi}
          accessModes: [ReadWriteOnce]
          nfs: {server: files.example.com, path: /data}
          nodeAffinity:
            required: {nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: In, values: [b]}]}]}
      - apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: data, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
        spec:
          accessModes: [ReadWriteOnce]
          storageClassName: ""
          volumeName: data
          resources: {requests: {storage: 1Gi}}
steps:
  - deploy:
      name: db
      requests: {cpu: 500m}
      spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}
  - expect:
      groups: {rack-a: {peak: 1}, rack-b: {ready: 1, peak: 1}}
      pods: {running: 1}
      within: boot + 5 scan
