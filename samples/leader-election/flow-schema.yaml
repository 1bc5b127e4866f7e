# Puts an operator's Lease requests on the priority level of Kubernetes' own leader elections,
# so that they never queue behind its other requests. Set the account's name and namespace.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: logbook-operator-leases
spec:
  priorityLevelConfiguration:
    name: leader-election
  matchingPrecedence: 300
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: logbook-operator
            namespace: operators
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [operators]
