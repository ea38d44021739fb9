apiVersion: cloudnative101.net/v1beta1
kind: DagNodeRunner
metadata:
  name: extract
spec:
  foo: bar
  baz: true
