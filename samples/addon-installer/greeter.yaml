# An account that may install a few kinds in this namespace, an add-on's files, and the Addon that joins the two.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: installer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: installer
rules:
  - apiGroups: ['', apps]
    resources: [configmaps, serviceaccounts, services, deployments]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: installer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: installer
subjects:
  - kind: ServiceAccount
    name: installer
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter-files
data:
  greeter.yaml: |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: greeter
    data:
      greeting: hello
    ---
    apiVersion: v1
    kind: Service
    metadata:
      name: greeter
    spec:
      selector:
        app: greeter
      ports:
        - port: 80
---
apiVersion: samples.steersman.dev/v1
kind: Addon
metadata:
  name: greeter
spec:
  configMap: greeter-files
  serviceAccount: installer
