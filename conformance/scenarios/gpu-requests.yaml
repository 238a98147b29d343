version: 1
name: gpu-requests
description: A GPU pod grows the GPU group by as many nodes as it needs GPUs for, and the nodes go when it does.
features: [gpus]
groups:
  - {name: plain, machine: {cpu: 8, memory: 32Gi}, min: 1, max: 3}
  - {name: gpu, machine: {cpu: 4, memory: 8Gi, gpus: 1}, max: 3}
steps:
  - deploy:
      name: train
      replicas: 2
      requests: {nvidia.com/gpu: 1}
      spec: {tolerations: [{key: nvidia.com/gpu, operator: Exists}]}
  - expect:
      groups: {plain: {peak: 1}, gpu: {ready: 2, peak: 2}}
      pods: {running: 2}
      within: boot + 10 scan
  - scale: {deployment: train, replicas: 0}
  - expect: {groups: {gpu: {target: 0}}, within: unneeded + 10 scan}
