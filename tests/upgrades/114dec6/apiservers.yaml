apiVersion: config.openshift.io/v1
kind: APIServer
metadata:
  annotations:
    acme.openshift.io/status: |
      state: Ready
      reason: Issued
      message: The certificate is valid until 2027-04-02T11:58:05Z.
      install: route-acme
      issuer: live
      serial: 1679e311f4c43eb1
      renewAt: 2027-03-04T10:16:09Z
      names:
      - name: api.cluster.example.org
        state: Ready
      certificateMeta:
        notBefore: 2027-01-02T11:58:06Z
        notAfter: 2027-04-02T11:58:05Z
        domains:
        - api.cluster.example.org
      provisioningStatus:
        startedAt: 2027-01-02T11:58:06Z
        failures: 0
        orderURI: https://127.77.113.5:28443/my-order/_qYVwz6q3KeGgRxYxytBMc-jSGR9kxz7yvDXI3sffnU
        orderStatus: valid
    acme.openshift.io/switched: route-acme-api
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: '2027-01-02T11:58:06Z'
  generation: 2
  name: cluster
  resourceVersion: '460'
  uid: abdc5943-15b1-4347-b62f-e3d4d93e4a37
spec:
  servingCerts:
    namedCertificates:
    - names:
      - other.example.net
      servingCertificate:
        name: theirs
    - names:
      - api.cluster.example.org
      servingCertificate:
        name: route-acme-api
