apiVersion: example.com/v1
kind: MysqlCluster
metadata:
  name: orders
spec:
  replicas: 3
  version: "8.0"
  # It may grow, but never shrink.
  storageSize: 100Gi
