# For the Prometheus Operator: kubectl apply -k manifests/monitoring/
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: crdhook-system
resources:
- podmonitor.yaml
- alerts.yaml
- dashboard.yaml
