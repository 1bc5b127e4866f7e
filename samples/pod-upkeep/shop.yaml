apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    samples.steersman.dev/upkeep: 'true'
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  annotations:
    samples.steersman.dev/max-unavailable: '1'
spec:
  replicas: 3
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
      annotations:
        samples.steersman.dev/recycle-at: '* * * * *'
    spec:
      containers:
        - name: web
          image: nginx:1.27
