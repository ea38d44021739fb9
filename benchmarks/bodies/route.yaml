apiVersion: example.com/v1
kind: Route
metadata: {name: shop}
spec:
  minVersion: 1.4.0
  sources: [10.0.0.0/8, "2001:db8::/32"]
  hosts: [shop.example.com, www.example.com]
  paths:
  - name: checkout
    prefix: /api/checkout
    timeout: 30s
    maxBody: 10Mi
    backends:
    - {service: checkout, port: 8080, weight: 90}
    - {service: checkout-next, namespace: canary, port: http, weight: 10}
  - name: old
    prefix: /legacy
    redirect: https://example.com/shop
    backends: []
  - name: rest
    prefix: /
    backends:
    - {service: frontend, port: 80}
