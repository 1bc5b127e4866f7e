apiVersion: samples.steersman.dev/v1
kind: GlobalApp
metadata:
  name: shop
spec:
  image: nginx:1.27
  replicas: 2
  env:
    GREETING: hello
  clusterSelector:
    matchLabels:
      region: eu
