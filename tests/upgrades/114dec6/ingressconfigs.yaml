apiVersion: config.openshift.io/v1
kind: Ingress
metadata:
  annotations:
    acme.openshift.io/status: |
      state: Ready
      reason: Issued
      message: The certificate is valid until 2027-04-02T11:58:06Z.
      install: route-acme
      issuer: live
      serial: 43695e4ecf9ffa00
      renewAt: 2027-03-05T13:22:22Z
      names:
      - name: console.apps.example.com
        state: Ready
      certificateMeta:
        notBefore: 2027-01-02T11:58:07Z
        notAfter: 2027-04-02T11:58:06Z
        domains:
        - console.apps.example.com
      provisioningStatus:
        startedAt: 2027-01-02T11:58:06Z
        failures: 0
        orderURI: https://127.77.113.5:28443/my-order/ZUVLEd_MbNzaA7vJMyHR4ZK0NCTDoInWArfFYXjxjwY
        orderStatus: valid
    acme.openshift.io/switched: route-acme-console-console
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: '2027-01-02T11:58:06Z'
  generation: 2
  name: cluster
  resourceVersion: '465'
  uid: 4dc2ff5d-b3aa-4dbc-b791-8f54ba0d503b
spec:
  componentRoutes:
  - hostname: console.apps.example.com
    name: console
    namespace: openshift-console
    servingCertKeyPairSecret:
      name: route-acme-console-console
