# A long-lived CA signs the serving certificate, so that a renewal changes no caBundle.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: crdhook-self-signed
  namespace: crdhook-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: crdhook-ca
  namespace: crdhook-system
spec:
  isCA: true
  commonName: crdhook CA
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  secretName: crdhook-ca
  issuerRef: {kind: Issuer, name: crdhook-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: crdhook-ca
  namespace: crdhook-system
spec:
  ca: {secretName: crdhook-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: crdhook-serving
  namespace: crdhook-system
spec:
  dnsNames: [crdhook.crdhook-system.svc]
  duration: 720h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  secretName: crdhook-serving
  issuerRef: {kind: Issuer, name: crdhook-ca}
