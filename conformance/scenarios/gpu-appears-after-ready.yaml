version: 1
name: gpu-appears-after-ready
description: A GPU node is Ready well before its GPU is allocatable. It is kept for its pod, and no second one is launched.
source: https://github.com/kubernetes/autoscaler/issues/1949
features: [gpus]
timers: {unneeded: 2 boot}
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: gpu, machine: {cpu: 4, memory: 8Gi, gpus: 1}, max: 3}
faults:
  - {kind: late-gpu, delay: 4 boot}
steps:
  - deploy:
      name: train
      requests: {nvidia.com/gpu: 1}
      spec: {tolerations: [{key: nvidia.com/gpu, operator: Exists}]}
  - expect:
      groups: {gpu: {target: 1, launched: 1, peak: 1}}
      pods: {running: 1}
      within: 5 boot + 10 scan
