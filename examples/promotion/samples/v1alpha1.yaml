apiVersion: shop.example.com/v1alpha1
kind: Promotion
metadata:
  name: spring
spec:
  code: SPRING10
  discountPercentage: 10
  audience: all
