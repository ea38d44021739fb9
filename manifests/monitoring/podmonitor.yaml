apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: crdhook
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: crdhook
  podMetricsEndpoints:
  - port: probes
