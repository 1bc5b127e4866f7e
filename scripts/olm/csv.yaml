kind: ClusterServiceVersion
metadata:
  annotations:
    capabilities: Seamless Upgrades
    categories: Developer Tools
    alm-examples: |
      [{ "apiVersion": "example.com/v1", "kind": "Site", "metadata": { "name": "home" }, "spec": { "text": "Hello" } }]
spec:
  displayName: Sites
  description: Publishes web sites.
  icon: [{ mediatype: image/svg+xml, base64data: PHN2Zy8+ }]
