# `make manifests` writes server.yaml, crds.yaml and the objects in monitoring/, from `crdhook manifests`.
# crds.yaml is there to be read: the replicas create the CRDs, and take them from one release to the next.
# Name your image here, or in an overlay: kustomize edit set image crdhook=REGISTRY/NAME:TAG
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- server.yaml
configurations:
- namespaces.yaml
