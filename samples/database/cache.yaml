apiVersion: samples.steersman.dev/v1
kind: Database
metadata:
  name: cache
spec:
  replicas: 3
  storage: 1Gi
  backup:
    schedule: '30 2 * * *'
    timeZone: Europe/Berlin
    claimName: backups
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: backups
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
