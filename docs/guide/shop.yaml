apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout}
spec:
  replicas: 4
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      nodeSelector: {team: shop}
      containers:
        - name: checkout
          image: checkout
          resources:
            requests: {cpu: 900m, memory: 1Gi}
