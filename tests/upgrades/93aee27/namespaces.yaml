apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: 2026-12-26T12:36:28Z
  labels:
    kubernetes.io/metadata.name: shop
    pod-security.kubernetes.io/enforce: restricted
  name: shop
  resourceVersion: '233'
  uid: 9a3db5f9-a932-4671-b033-094e56069327
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
