apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dagnoderunners.cloudnative101.net
spec:
  group: cloudnative101.net
  scope: Namespaced
  names:
    kind: DagNodeRunner
    plural: dagnoderunners
    singular: dagnoderunner
    shortNames: [dnr]
    categories: [cloudnative-labs]
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [foo]
              properties:
                foo:
                  type: string
                baz:
                  type: boolean
