apiVersion: v1
data:
  cert-issuer.types.acme.openshift.io: |
    acmeCertIssuer:
      directoryURL: https://127.198.133.5:28443/dir
    type: ACME
kind: ConfigMap
metadata:
  creationTimestamp: 2026-12-26T12:36:28Z
  labels:
    managed-by: openshift-acme
    type: CertIssuer
  name: pebble
  namespace: route-acme
  resourceVersion: '239'
  uid: 9b07f21e-ca6a-4233-b993-4b973d5c5eeb
