apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  labels:
    example.com/logs: "true"
spec:
  serviceAccountName: web
  containers:
  - name: web
    image: registry.example.com/web:1
