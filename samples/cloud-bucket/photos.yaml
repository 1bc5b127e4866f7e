apiVersion: v1
kind: Secret
metadata:
  name: cloud
stringData:
  token: example-token
---
apiVersion: samples.steersman.dev/v1
kind: Bucket
metadata:
  name: photos
spec:
  credentials: cloud
  sizeGb: 10
---
apiVersion: samples.steersman.dev/v1
kind: BucketUser
metadata:
  name: uploader
spec:
  credentials: cloud
  bucket: photos
  access: write
