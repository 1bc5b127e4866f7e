apiVersion: samples.steersman.dev/v1
kind: FeatureFlag
metadata:
  name: dark-mode
spec:
  enabled: true
---
apiVersion: samples.steersman.dev/v1
kind: FeatureFlag
metadata:
  name: payments
spec:
  enabled: true
  audited: true
