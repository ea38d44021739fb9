apiVersion: ml.example.com/v1beta1
kind: TrainJob
metadata:
  name: resnet
spec:
  workerReplicas: 4
  psReplicas: 2
  image: registry.example.com/resnet:2.0
  # v1alpha1 has neither priority nor elastic.
  priority: 100
  elastic:
    minReplicas: 2
    maxReplicas: 8
