apiVersion: operator.openshift.io/v1
kind: IngressController
metadata:
  annotations:
    acme.openshift.io/status: |
      state: Ready
      reason: Issued
      message: The certificate is valid until 2027-04-02T11:58:07Z.
      install: route-acme
      issuer: live
      serial: 7e6a5d486f34fd2a
      renewAt: 2027-03-03T00:28:27Z
      names:
      - name: '*.router.example.org'
        state: Ready
      certificateMeta:
        notBefore: 2027-01-02T11:58:08Z
        notAfter: 2027-04-02T11:58:07Z
        domains:
        - '*.router.example.org'
      provisioningStatus:
        startedAt: 2027-01-02T11:58:06Z
        failures: 0
        orderURI: https://127.77.113.5:28443/my-order/WPi55LCGHEbWSQ0H3Pird7U-050lxcVsTSryIwJBy8g
        orderStatus: valid
    acme.openshift.io/switched: route-acme-wild
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: '2027-01-02T11:58:06Z'
  generation: 2
  name: wild
  namespace: openshift-ingress-operator
  resourceVersion: '507'
  uid: b688ea75-283e-4726-a78f-b34790756848
spec:
  defaultCertificate:
    name: route-acme-wild
status:
  availableReplicas: 2
  domain: router.example.org
  selector: router
