apiVersion: db.example.com/v1
kind: PostgresCluster
metadata:
  name: orders
spec:
  instances: 3
  storageClass: fast
  timeoutSeconds: 90
