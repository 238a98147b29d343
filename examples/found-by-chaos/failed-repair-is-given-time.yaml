version: 1
name: failed-repair-is-given-time
description: The cloud's first attempt to make a stopped machine again fails, and deletes hang. The second attempt works, and no late delete ends the machine under its pod.
clouds: [gce]
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 1, size: 1}
# A core that waits sends no delete.
faultsMayMiss: true
setup:
  - deploy:
      name: web
      requests: {cpu: 1500m}
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
  - expect: {pods: {running: 1}, within: 5 scan}
steps:
  - wait: 3 scan
  - fault: {kind: stop}
  - wait: 5 scan
  - fault: {kind: quota, count: 1}
  - fault: {kind: operation-hangs, call: delete, for: 5 boot}
  - wait: 8 boot
  - expect: {pods: {running: 1}, within: provision}
