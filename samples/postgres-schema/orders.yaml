apiVersion: samples.steersman.dev/v1
kind: PostgresSchema
metadata:
  name: orders
spec:
  database: orders
