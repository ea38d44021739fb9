apiVersion: example.com/v2
kind: WorkerPool
metadata:
  name: render
spec:
  replicas: 2
  template:
    metadata:
      labels:
        team: graphics
    spec:
      containers:
        - name: worker
          image: example/renderer:1
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              port: http
          resources:
            requests:
              cpu: 500m
              memory: 1Gi
            limits:
              cpu: 1
