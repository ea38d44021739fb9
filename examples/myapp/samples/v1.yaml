apiVersion: example.com/v1
kind: MyApp
metadata:
  name: web
spec:
  replicas: 3
  image: nginx:1.27
