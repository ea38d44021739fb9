# The install of manifests/, with cert-manager in charge of the certificates.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../manifests
- cert-manager.yaml
patches:
- target:
    kind: Deployment
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --cert-dir=/certs
    - op: add
      path: /spec/template/spec/containers/0/volumeMounts
      value: [{name: certs, mountPath: /certs, readOnly: true}]
    - op: add
      path: /spec/template/spec/volumes
      value: [{name: certs, secret: {secretName: crdhook-serving}}]
- target:
    kind: Role
  patch: |
    - op: test
      path: /rules/0/resources
      value: [secrets]
    - op: remove
      path: /rules/0
