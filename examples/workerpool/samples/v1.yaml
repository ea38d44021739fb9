apiVersion: example.com/v1
kind: WorkerPool
metadata:
  name: mail
spec:
  pod:
    containers:
      - name: worker
        image: example/mailer:1
