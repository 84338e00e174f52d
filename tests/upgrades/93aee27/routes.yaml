apiVersion: route.openshift.io/v1
kind: Route
metadata:
  annotations:
    acme.openshift.io/status: |
      state: Ready
      reason: Issued
      message: The certificate is valid until 2027-03-26T12:36:29Z.
      install: route-acme
      issuer: pebble
      serial: 3cbd962a9fe266f0
      renewAt: 2027-02-26T14:36:59Z
      names:
      - name: at-rest.apps.example.com
        state: Ready
      certificateMeta:
        notBefore: 2026-12-26T12:36:30Z
        notAfter: 2027-03-26T12:36:29Z
        domains:
        - at-rest.apps.example.com
      provisioningStatus:
        startedAt: 2026-12-26T12:36:29Z
        failures: 0
        orderURI: https://127.198.133.5:28443/my-order/R9dlZDdmSGNrTZF7odavISthM8ZhTZvxpxjyihawlP8
        orderStatus: valid
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: 2026-12-26T12:36:29Z
  generation: 2
  name: at-rest
  namespace: shop
  resourceVersion: '294'
  uid: b0ace30f-0342-42bb-9320-3340aa6ded32
spec:
  host: at-rest.apps.example.com
  port:
    targetPort: http
  tls:
    certificate: |
      -----BEGIN CERTIFICATE-----
      MIICqDCCAZCgAwIBAgIIPL2WKp/iZvAwDQYJKoZIhvcNAQELBQAwKDEmMCQGA1UE
      AxMdUGViYmxlIEludGVybWVkaWF0ZSBDQSAyMTVjMzYwHhcNMjYxMjI2MTIzNjMw
      WhcNMjcwMzI2MTIzNjI5WjAjMSEwHwYDVQQDExhhdC1yZXN0LmFwcHMuZXhhbXBs
      ZS5jb20wWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAASqQWLMUcYfBJDNfCela6XU
      ZNwyqx8GzT47Pt1kfbgPTt4GLQ8ZK+VjlJpd+WBXY0mhm1yuaG5mnikPv3yyM6gg
      o4GlMIGiMA4GA1UdDwEB/wQEAwIFoDAdBgNVHSUEFjAUBggrBgEFBQcDAQYIKwYB
      BQUHAwIwDAYDVR0TAQH/BAIwADAdBgNVHQ4EFgQUmkkitBkKR3G6kOHqzheXn9XI
      laUwHwYDVR0jBBgwFoAUPgBMjlRr7yKGRyjoQVaReoxdqScwIwYDVR0RBBwwGoIY
      YXQtcmVzdC5hcHBzLmV4YW1wbGUuY29tMA0GCSqGSIb3DQEBCwUAA4IBAQCDwSBG
      POmPOzajYUY9EZNS9LAi3FKiLUscdWi4hvWuasNoikgcZcoroc2PU5o2yhn+Kaqx
      s0ytJ0O/gq46Qa5tyqCTHeadgJCZiLMx24ckUyYxrIDu0GQM/h1I1qmf4h567nup
      fLSs8W7LOmK/yV2k2ty3qglTI8DlTCMWgOAqvWtF8hITzM9wCiC/OV1cyP3z50l8
      emW7DnAZgIrd9MYVACsl+Rwsq2/zy7H3Z22+tbm5pKboybzkwkmQyvoNlU4v9t1N
      HBEYbheAxTW16p3moW/G/PoTEncDfa8S7XaZhHpJHNNiVNBM3TwySitjjc2vsbEz
      6Jj8Zopg16pBsKAM
      -----END CERTIFICATE-----
      -----BEGIN CERTIFICATE-----
      MIIDUDCCAjigAwIBAgIIKPcO5qI4/PEwDQYJKoZIhvcNAQELBQAwIDEeMBwGA1UE
      AxMVUGViYmxlIFJvb3QgQ0EgMzg3Y2UzMCAXDTI2MTIyNjEyMzYyOFoYDzIwNTYx
      MjI2MTIzNjI4WjAoMSYwJAYDVQQDEx1QZWJibGUgSW50ZXJtZWRpYXRlIENBIDIx
      NWMzNjCCASIwDQYJKoZIhvcNAQEBBQADggEPADCCAQoCggEBALh30t7y7jYidHpT
      Tb6JsEsmUum5RedQwZTPlUKp7/U6koDf0A7v6WmWBqcv8lR9IGOJQfo2cQe3egeg
      qv9lUFEwBcTCV/5nLYcfEiHd8nCioAB4sogn5Q7FLQcPq9GzUW9mML447WuXrlwm
      GUI+TeDb4NoC3qhz/n4Jm4v606QcTIsmFLAhYpd2S5sDFPjKnH8cZxqKUimM9qgX
      nHaZ93ctVB9V7KFC4NgDJkUCDJASJgzIfoSdzeK2pATXLSjTZwU4FJf4KfcZizo2
      RhePMv93+ndn96UGllHmvgE0jtVpZ7a3Z/fLMApdG7Zucms4mec85oZdMXbb7GqF
      422Gm4kCAwEAAaOBgzCBgDAOBgNVHQ8BAf8EBAMCAoQwHQYDVR0lBBYwFAYIKwYB
      BQUHAwEGCCsGAQUFBwMCMA8GA1UdEwEB/wQFMAMBAf8wHQYDVR0OBBYEFD4ATI5U
      a+8ihkco6EFWkXqMXaknMB8GA1UdIwQYMBaAFGNjGW2to0lG3cKnfnmt14tGbPxF
      MA0GCSqGSIb3DQEBCwUAA4IBAQB5W2ICmJCPGv/6O6xmHvxDifVuqBKjdfcvmECP
      G8uwDx0z6CM5tRgNO8AOgRBLVYimmVxvepMICPY5ydqJJF4dQ6EJQOTcPuFi06Pw
      29IQ+xPDwsKU9LAkd4E+nU6mbjeNbSOsPJqkzCEwNA+GFioc5CG7Uy5pGyfKdja/
      xDUxIwa5dJBZisyxD/3ywMPHdJhfZ4U0+AhizT76JBTHYJUfadB8j8PU0tau0rWN
      B82gu65geIN53avNM8groqeTJj4yeNldGjYngDACojJq6nburp17U4CRIUPhF34C
      OpwSZVWweBXBzQoRYP8c0v2ZKgP9TzoObUJjVg3NYHihK22I
      -----END CERTIFICATE-----
    insecureEdgeTerminationPolicy: Redirect
    termination: edge
  to:
    kind: Service
    name: app
    weight: 100
  wildcardPolicy: None
status:
  ingress:
  - conditions:
    - status: 'True'
      type: Admitted
    host: at-rest.apps.example.com
    routerCanonicalHostname: router-default.apps.example.com
    routerName: default
    wildcardPolicy: None
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  annotations:
    acme.openshift.io/status: |
      state: Failed
      reason: ValidationFailed
      message: 'The CA could not validate backing-off.apps.example.com: CAA record prevents issuance (caa). A CAA record forbids this CA. Add the CA to the domain''s CAA records, or use another issuer.'
      install: route-acme
      issuer: pebble
      nextAttemptAt: 2026-12-26T12:37:30Z
      names:
      - name: backing-off.apps.example.com
        state: Failed
        reason: ValidationFailed
        message: 'The CA could not validate backing-off.apps.example.com: CAA record prevents issuance (caa). A CAA record forbids this CA. Add the CA to the domain''s CAA records, or use another issuer.'
      provisioningStatus:
        startedAt: 2026-12-26T12:36:30Z
        earliestAttemptAt: 2026-12-26T12:37:30Z
        failures: 1
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: 2026-12-26T12:36:30Z
  generation: 1
  name: backing-off
  namespace: shop
  resourceVersion: '312'
  uid: f5d750cb-6b20-4df7-ae8a-e018bb78f398
spec:
  host: backing-off.apps.example.com
  port:
    targetPort: http
  to:
    kind: Service
    name: app
    weight: 100
  wildcardPolicy: None
status:
  ingress:
  - conditions:
    - status: 'True'
      type: Admitted
    host: backing-off.apps.example.com
    routerCanonicalHostname: router-default.apps.example.com
    routerName: default
    wildcardPolicy: None
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  annotations:
    acme.openshift.io/key-algorithm: rsa-2048
    acme.openshift.io/profile: tlsserver
    acme.openshift.io/self-check: required
    acme.openshift.io/status: |
      state: Failed
      reason: ValidationFailed
      message: 'The CA could not validate backing-off-tuned.apps.example.com: CAA record prevents issuance (caa). A CAA record forbids this CA. Add the CA to the domain''s CAA records, or use another issuer.'
      install: route-acme
      issuer: pebble
      nextAttemptAt: 2026-12-26T12:37:30Z
      names:
      - name: backing-off-tuned.apps.example.com
        state: Failed
        reason: ValidationFailed
        message: 'The CA could not validate backing-off-tuned.apps.example.com: CAA record prevents issuance (caa). A CAA record forbids this CA. Add the CA to the domain''s CAA records, or use another issuer.'
      provisioningStatus:
        startedAt: 2026-12-26T12:36:30Z
        earliestAttemptAt: 2026-12-26T12:37:30Z
        failures: 1
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: 2026-12-26T12:36:30Z
  generation: 1
  name: backing-off-tuned
  namespace: shop
  resourceVersion: '316'
  uid: e987cd7e-d8b0-4b86-88a5-bda91b0cd01e
spec:
  host: backing-off-tuned.apps.example.com
  port:
    targetPort: http
  to:
    kind: Service
    name: app
    weight: 100
  wildcardPolicy: None
status:
  ingress:
  - conditions:
    - status: 'True'
      type: Admitted
    host: backing-off-tuned.apps.example.com
    routerCanonicalHostname: router-default.apps.example.com
    routerName: default
    wildcardPolicy: None
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  annotations:
    acme.openshift.io/exposer-revision: jv7v82sam4uhljsdljhr
  creationTimestamp: 2026-12-26T12:36:31Z
  generation: 1
  labels:
    acme.openshift.io/install: route-acme
    acme.openshift.io/temporary: 'true'
  name: exposer-co5cbds6p80oo8klec4h3edrllnim20uo6m7s6qg0h8bg9e796lg
  namespace: shop
  ownerReferences:
  - apiVersion: route.openshift.io/v1
    kind: Route
    name: in-flight
    uid: 10da92f1-b805-4fab-a9b0-7329e72cc3b6
  resourceVersion: '332'
  uid: 7cddb87a-c806-4a56-a665-003657d9be17
spec:
  host: in-flight.apps.example.com
  path: /.well-known/acme-challenge/ltBL9-sppR76IxtV-hyI3bG06_HaDtmGPMKPrLQXqUQ
  port:
    targetPort: http
  tls:
    insecureEdgeTerminationPolicy: Allow
    termination: edge
  to:
    kind: Service
    name: exposer-tr9pntol8er3bj5p3m5u
    weight: 100
  wildcardPolicy: None
status:
  ingress:
  - conditions:
    - status: 'True'
      type: Admitted
    host: in-flight.apps.example.com
    routerCanonicalHostname: router-default.apps.example.com
    routerName: default
    wildcardPolicy: None
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  annotations:
    acme.openshift.io/key-algorithm: ecdsa-p384
    acme.openshift.io/profile: shortlived
    acme.openshift.io/self-check: off
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: 2026-12-26T12:36:31Z
  generation: 1
  name: in-flight
  namespace: shop
  resourceVersion: '325'
  uid: 10da92f1-b805-4fab-a9b0-7329e72cc3b6
spec:
  host: in-flight.apps.example.com
  port:
    targetPort: http
  to:
    kind: Service
    name: app
    weight: 100
  wildcardPolicy: None
status:
  ingress:
  - conditions:
    - status: 'True'
      type: Admitted
    host: in-flight.apps.example.com
    routerCanonicalHostname: router-default.apps.example.com
    routerName: default
    wildcardPolicy: None
