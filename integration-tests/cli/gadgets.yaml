apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gadgets.types.cli.test
spec:
  group: types.cli.test
  scope: Namespaced
  names:
    kind: Gadget
    plural: gadgets
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          description: A gadget for the café.
          properties:
            spec:
              type: object
              required: [name]
              x-kubernetes-validations:
                - rule: "self.name != 'none'"
                  message: >
                    must be a name
              properties:
                name:
                  type: string
                  maxLength: 5
                  pattern: '^[[:alpha:]\_\-]\S*$'
                  description: |
                    Ends a comment: */ process.exit(7); /* `${process.exit(7)}` \
                    @ts-expect-error
                'a"b.c */':
                  type: boolean
                  default: true
                constructor:
                  type: string
                since:
                  type: string
                  format: date
                  default: 2020-01-01
                mode:
                  type: integer
                  minimum: 0
                  exclusiveMinimum: true
                  default: 420
                size:
                  x-kubernetes-int-or-string: true
                  anyOf: [{ type: integer }, { type: string }]
                colour:
                  type: string
                  nullable: true
                  enum: [red, green]
                limits:
                  type: object
                  default: {}
                  properties:
                    cpu: { type: number, default: 0.5 }
                labels:
                  type: object
                  additionalProperties: { type: string }
                ports:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [port, protocol]
                  items:
                    type: object
                    required: [port]
                    properties:
                      port: { type: integer, format: int32 }
                      protocol: { type: string, default: TCP }
                template:
                  type: object
                  x-kubernetes-embedded-resource: true
                  x-kubernetes-preserve-unknown-fields: true
                extra:
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                ready: { type: boolean }
