apiVersion: samples.steersman.dev/v1
kind: Logbook
metadata:
  name: voyage
spec:
  keep: 10
