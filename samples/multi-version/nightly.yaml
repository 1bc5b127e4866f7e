apiVersion: samples.steersman.dev/v1
kind: Backup
metadata:
  name: nightly
spec:
  bucket: archive
  keepDays: 30
