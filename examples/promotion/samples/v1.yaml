apiVersion: shop.example.com/v1
kind: GlobalPromotion
metadata:
  name: anniversary
spec:
  couponCode: TENYEARS
  discountPercentage: 50
  audience: Members
  approval:
    by: pricing-team
    ticket: PRICE-42
  expiresAt: 2030-12-31T23:59:59Z
