apiVersion: v1
data:
  cert-issuer.types.acme.openshift.io: |
    acmeCertIssuer:
      directoryURL: https://127.77.113.5:28443/dir
      solvers:
      - http01: {}
      - dns01:
          rfc2136:
            nameserver: 127.77.113.9:20053
            tsigKeyName: acme
            tsigSecretRef:
              key: secret
              name: tsig
        dnsZones:
        - example.org
        namespaces:
        - openshift-ingress
        - openshift-config
        - shop
    type: ACME
kind: ConfigMap
metadata:
  annotations:
    acme.openshift.io/priority: '10'
  creationTimestamp: '2027-01-02T11:58:06Z'
  labels:
    managed-by: openshift-acme
    type: CertIssuer
  name: live
  namespace: route-acme
  resourceVersion: '318'
  uid: 4705c77f-a652-4f6d-aec9-8bea2120e7cf
---
apiVersion: v1
data:
  cert-issuer.types.acme.openshift.io: |
    acmeCertIssuer:
      directoryURL: https://127.77.113.5:28443/dir
    type: ACME
kind: ConfigMap
metadata:
  annotations:
    acme.openshift.io/priority: '10'
  creationTimestamp: '2027-01-02T11:58:05Z'
  labels:
    managed-by: openshift-acme
    type: CertIssuer
  name: older
  namespace: route-acme
  resourceVersion: '317'
  uid: 36f96533-2c88-452e-8ce0-80f1966d2b95
