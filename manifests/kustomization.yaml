# `make manifests` writes crds.yaml, server.yaml and the objects in monitoring/, from `crdhook manifests --only PART`.
# Name your image here, or in an overlay: kustomize edit set image crdhook=REGISTRY/NAME:TAG
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- crds.yaml
- server.yaml
