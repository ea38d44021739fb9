# crds.yaml and server.yaml are generated:
#   crdhook manifests --only crds > manifests/crds.yaml
#   crdhook manifests --only server > manifests/server.yaml
# Name your image here, or in an overlay: kustomize edit set image crdhook=REGISTRY/NAME:TAG
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- crds.yaml
- server.yaml
