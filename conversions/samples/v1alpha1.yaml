apiVersion: ml.example.com/v1alpha1
kind: TrainJob
metadata:
  name: mnist
spec:
  workerCount: 5 # workerReplicas in v1beta1
  psReplicas: 2
  image: registry.example.com/mnist:1.4
  env:
    - name: EPOCHS
      value: "20"
