apiVersion: samples.steersman.dev/v1
kind: WebPage
metadata:
  name: hello
spec:
  html: <h1>Hello</h1>
