apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    example.com/registry: 'true'
---
apiVersion: v1
kind: Secret
metadata:
  name: registry
  namespace: default
  labels:
    samples.steersman.dev/replicable: 'true'
stringData:
  token: not-a-real-token
---
apiVersion: samples.steersman.dev/v1
kind: SecretReplication
metadata:
  name: registry
spec:
  source:
    namespace: default
    name: registry
  namespaceSelector:
    matchLabels:
      example.com/registry: 'true'
