apiVersion: acme.openshift.io/v1alpha1
kind: AcmeCertificate
metadata:
  creationTimestamp: '2027-01-02T11:58:08Z'
  generation: 1
  name: db
  namespace: shop
  resourceVersion: '558'
  uid: 6483a13d-e0e9-4b7a-b922-433451060245
spec:
  dnsNames:
  - db.example.org
  keystore: pkcs12
  keystorePasswordSecret: store
  secretName: db-tls
status:
  conditions:
  - lastTransitionTime: '2027-01-02T11:58:08Z'
    message: The certificate is valid until 2027-04-02T11:58:07Z.
    observedGeneration: 1
    reason: Issued
    status: 'True'
    type: Ready
  issuer: live
  notAfter: '2027-04-02T11:58:07Z'
  renewAt: '2027-03-02T06:31:07Z'
  report: |
    state: Ready
    reason: Issued
    message: The certificate is valid until 2027-04-02T11:58:07Z.
    install: route-acme
    issuer: live
    serial: 3a29d26a240dbfc5
    renewAt: 2027-03-02T06:31:07Z
    names:
    - name: db.example.org
      state: Ready
    certificateMeta:
      notBefore: 2027-01-02T11:58:08Z
      notAfter: 2027-04-02T11:58:07Z
      domains:
      - db.example.org
    provisioningStatus:
      startedAt: 2027-01-02T11:58:08Z
      failures: 0
      orderURI: https://127.77.113.5:28443/my-order/0TxYkoP9IYno_hmIRTtwGJZQbbdTlCI2uvY9c9fxoBY
      orderStatus: valid
