apiVersion: samples.steersman.dev/v1
kind: Webapp
metadata:
  name: shop
spec:
  tomcat: main
  archive: https://tomcat.apache.org/tomcat-11.0-doc/appdev/sample/sample.war
---
apiVersion: samples.steersman.dev/v1
kind: Tomcat
metadata:
  name: main
spec:
  replicas: 2
