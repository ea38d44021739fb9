apiVersion: example.com/v2
kind: MysqlCluster
metadata:
  name: billing
  annotations:
    example.com/protected: "true"
spec:
  replicas: 5
  version: "8.4"
  storage:
    size: 1Ti
