apiVersion: shop.example.com/v1beta1
kind: Promotion
metadata:
  name: summer
spec:
  couponCode: SUMMER35
  discountPercentage: 35
  approver: pricing-team
  expiresAt: 2030-09-01T00:00:00Z
