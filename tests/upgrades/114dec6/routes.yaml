apiVersion: route.openshift.io/v1
kind: Route
metadata:
  annotations:
    acme.openshift.io/status: |
      state: Ready
      reason: Adopted
      message: The certificate is valid until 2027-03-23T11:58:06Z.
      warnings:
      - 'Untrusted: The certificate, issued by CN=Example Company CA, is kept, but its chain leads to no root that the controller trusts. If clients do not trust it either, replace it: run `route-acme renew`, or set acme.openshift.io/cert-issuer-name.'
      install: route-acme
      issuer: CN=Example Company CA
      serial: 567ba1bc492fffa59b38fc3c4b83aa567eb628ff
      renewAt: 2027-02-18T23:45:31Z
      names:
      - name: bought.apps.example.com
        state: Ready
      certificateMeta:
        notBefore: 2026-12-23T11:58:06Z
        notAfter: 2027-03-23T11:58:06Z
        domains:
        - bought.apps.example.com
      provisioningStatus:
        startedAt: 2027-01-02T11:58:07Z
        failures: 0
        orderStatus: valid
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: '2027-01-02T11:58:06Z'
  generation: 1
  name: bought
  namespace: shop
  resourceVersion: '443'
  uid: c8723c3a-481d-486c-9f8c-5822d49140c6
spec:
  host: bought.apps.example.com
  port:
    targetPort: http
  tls:
    certificate: |
      -----BEGIN CERTIFICATE-----
      MIIBsTCCATegAwIBAgIUVnuhvEkv/6WbOPw8S4OqVn62KP8wCgYIKoZIzj0EAwMw
      HTEbMBkGA1UEAwwSRXhhbXBsZSBDb21wYW55IENBMB4XDTI2MTIyMzExNTgwNloX
      DTI3MDMyMzExNTgwNlowDjEMMAoGA1UECgwDTGFiMHYwEAYHKoZIzj0CAQYFK4EE
      ACIDYgAE103+p0nvA5ZuWVTnPWHW8OEAG6BQ9oPvKWoFfVjkZUQqhkyb9W7kPTEA
      xDKKJlzcvCEow6yUTheerWkYxDUwKptBtrQBpeJhA2T8JEXu5xvKO3nHduJSwV9U
      eosrDeVBo0cwRTAfBgNVHSMEGDAWgBTcFOHI18D2gZHseuBkmJ+wy6CGujAiBgNV
      HREEGzAZghdib3VnaHQuYXBwcy5leGFtcGxlLmNvbTAKBggqhkjOPQQDAwNoADBl
      AjEA1S1E7ETmhYh44Ipv+U8lxjfCM2jZbmYI16Zv2JClbAXhBJYRxD+I7ge+YcGO
      +twUAjAKLv/NuaVtlI8Pj9a+Wwdyf9ZCLfwkZbF7iI+CipNxZG4asqZ0x6vOgn6p
      pfqEjlw=
      -----END CERTIFICATE-----
      -----BEGIN CERTIFICATE-----
      MIIBrTCCATOgAwIBAgIUJ7iYEJHT7rBjF6BMmWgo3FnaWkMwCgYIKoZIzj0EAwMw
      HTEbMBkGA1UEAwwSRXhhbXBsZSBDb21wYW55IENBMCAXDTc1MDEwMTAwMDAwMFoY
      DzQwOTYwMTAxMDAwMDAwWjAdMRswGQYDVQQDDBJFeGFtcGxlIENvbXBhbnkgQ0Ew
      djAQBgcqhkjOPQIBBgUrgQQAIgNiAATvsfgBQJEZOCqYxpDYlqMZUr78rf0CT6rb
      g50FnOfC6zk35Ubh3Ha11kFTrwuXGFVQjuIjPq8HbUzRdtlDTWvfKt1GM3IPYiQs
      rOJ++OW70vb0Ni/mky+ESPJObfxSyIajMjAwMB0GA1UdDgQWBBTcFOHI18D2gZHs
      euBkmJ+wy6CGujAPBgNVHRMBAf8EBTADAQH/MAoGCCqGSM49BAMDA2gAMGUCMH04
      uwax+stDaYJFavzi/jnD/YQMZVpXlM9qj2PZt3kQsdOaOsBnB9BwatGetUytmAIx
      AIJ+yj5bOaEGFwYUssrJhcdVMzamQ8a/b7dlTdzg/Jy0fxIuU64bhxB9OMuVNQ+n
      VA==
      -----END CERTIFICATE-----
    key: left out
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
    host: bought.apps.example.com
    routerCanonicalHostname: router-default.apps.example.com
    routerName: default
    wildcardPolicy: None
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  annotations:
    acme.openshift.io/keystore: pkcs12
    acme.openshift.io/keystore-password-secret: store
    acme.openshift.io/secret-labels: reload=yes
    acme.openshift.io/status: |
      state: Ready
      reason: Issued
      message: The certificate is valid until 2027-04-02T11:58:06Z.
      install: route-acme
      issuer: live
      serial: 24202cb5f7c895e9
      renewAt: 2027-03-06T11:09:26Z
      names:
      - name: broker.apps.example.com
        state: Ready
      certificateMeta:
        notBefore: 2027-01-02T11:58:07Z
        notAfter: 2027-04-02T11:58:06Z
        domains:
        - broker.apps.example.com
      provisioningStatus:
        startedAt: 2027-01-02T11:58:06Z
        failures: 0
        orderURI: https://127.77.113.5:28443/my-order/0zTM3mErHDsSyTL2t_Q59Z0BUqUHttCvMic9QwUZC-k
        orderStatus: valid
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: '2027-01-02T11:58:06Z'
  generation: 1
  name: broker
  namespace: shop
  resourceVersion: '482'
  uid: c323be4a-4bc2-4f3f-9448-780990dc7b4e
spec:
  host: broker.apps.example.com
  port:
    targetPort: https
  tls:
    termination: passthrough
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
    host: broker.apps.example.com
    routerCanonicalHostname: router-default.apps.example.com
    routerName: default
    wildcardPolicy: None
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  annotations:
    acme.openshift.io/status: |
      state: Ready
      reason: Issued
      message: The certificate is valid until 2027-04-02T11:58:07Z.
      install: route-acme
      issuer: live
      serial: 28a16d324094c862
      renewAt: 2027-03-02T16:25:38Z
      names:
      - name: shop.wild.example.org
        state: Ready
      certificateMeta:
        notBefore: 2027-01-02T11:58:08Z
        notAfter: 2027-04-02T11:58:07Z
        domains:
        - shop.wild.example.org
      provisioningStatus:
        startedAt: 2027-01-02T11:58:06Z
        failures: 0
        orderURI: https://127.77.113.5:28443/my-order/EKrvi3g4UQsVhMI0US-3zlMR6du9aGlioEMuWP53LOQ
        orderStatus: valid
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: '2027-01-02T11:58:06Z'
  generation: 2
  name: by-dns
  namespace: shop
  resourceVersion: '505'
  uid: 6fd39bf9-822b-422f-9d76-7651dec0cae2
spec:
  host: shop.wild.example.org
  port:
    targetPort: http
  tls:
    certificate: |
      -----BEGIN CERTIFICATE-----
      MIICojCCAYqgAwIBAgIIKKFtMkCUyGIwDQYJKoZIhvcNAQELBQAwKDEmMCQGA1UE
      AxMdUGViYmxlIEludGVybWVkaWF0ZSBDQSAxNzEzYTQwHhcNMjcwMTAyMTE1ODA4
      WhcNMjcwNDAyMTE1ODA3WjAgMR4wHAYDVQQDExVzaG9wLndpbGQuZXhhbXBsZS5v
      cmcwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAATYmov/23IBXxMAspfs40N3qoUV
      HA6bSS4miyk5ZMCTUyKbgLbiHIQWkR4hwv+MhxaryPhPVRNSSmmtYRkRJT1oo4Gi
      MIGfMA4GA1UdDwEB/wQEAwIFoDAdBgNVHSUEFjAUBggrBgEFBQcDAQYIKwYBBQUH
      AwIwDAYDVR0TAQH/BAIwADAdBgNVHQ4EFgQU//kSHtHxULL4WrGs5Mykr4Fe6PIw
      HwYDVR0jBBgwFoAUSkCP4vnU9lvn4H0THkmgFvVG6EMwIAYDVR0RBBkwF4IVc2hv
      cC53aWxkLmV4YW1wbGUub3JnMA0GCSqGSIb3DQEBCwUAA4IBAQAwnBktkTo4xtMt
      CSo3PNJgU3zioFh58NpSmEbyi1Y2RQvZIPO0odnqEL01JUMSTR0GXntSBjp8Azgm
      N/6mmjrpdEXloceZaO+6fqEy4B5k3ed98RcGjE1WBhZLGdMMF1/wHX5pofq8yzLU
      zS24yhOSumM0NpCazpedOGdneqKdS1c5U2mfSTS5qSCfLdv7fVguIM6dvsM/+liR
      B180DfDLGx+otx8/j1RXwTIJo8mPtzToqYIOmzT3Hi1VDHjzcLCuJDNbq/byQ0ar
      G1AQiCfQEk2bbmx852qXK3YMXYmUx+kyIHQdMnuDkljsNKaiVg2FLdIq988FNGjm
      xYsfiFYJ
      -----END CERTIFICATE-----
      -----BEGIN CERTIFICATE-----
      MIIDUDCCAjigAwIBAgIIMEoI5vyy6TEwDQYJKoZIhvcNAQELBQAwIDEeMBwGA1UE
      AxMVUGViYmxlIFJvb3QgQ0EgMDE0ODFkMCAXDTI3MDEwMjExNTgwM1oYDzIwNTcw
      MTAyMTE1ODAzWjAoMSYwJAYDVQQDEx1QZWJibGUgSW50ZXJtZWRpYXRlIENBIDE3
      MTNhNDCCASIwDQYJKoZIhvcNAQEBBQADggEPADCCAQoCggEBAJ4OYH34ueQVnWYL
      GDtfICXzTgUHU8kXojMVaYM6oWwJ79FqFgRimNoMY9EedWey7AovbKcYXsvff0QY
      OYIFqt/hYWon8Q5Br+4Ex/qFDxww3tRlEq6qDEHn2pSXUDaIUQsZa9An6l6YoUn/
      oYBP3rw9uzWESt3YLSQcrDiFp1e3/Wxs2dreIu+atKJEBoiih/vsfcb4n9oswIAQ
      KHkHUeaq+m0c2EhtXGT4tpC9xIeAThnFUXFg1q8iShw/alxsBHPP5xUnYKDCOKGy
      OMQt2DJk9OchsCikNyViVIFXQYz6Arw3DvKIUWb/NUW1QXtY+ldSmhEYCqByZ+rz
      BQH2H6kCAwEAAaOBgzCBgDAOBgNVHQ8BAf8EBAMCAoQwHQYDVR0lBBYwFAYIKwYB
      BQUHAwEGCCsGAQUFBwMCMA8GA1UdEwEB/wQFMAMBAf8wHQYDVR0OBBYEFEpAj+L5
      1PZb5+B9Ex5JoBb1RuhDMB8GA1UdIwQYMBaAFDWrPIU4GdMpIvrkMOjysT51Y26T
      MA0GCSqGSIb3DQEBCwUAA4IBAQCyjx8L4QQgv6Fd54nugp8e8Rv2yNfKl9Kf2k88
      /qjV4qqtJR1VqOYH0F45CbO/2Vb1y0zetIw6EpgKVtn2JroAYOMzonQmWJQZDWUq
      nq9uc65oT9cTPYpd3srwTSJ9/H+isUXf5sT+ieQOrlJja3PVj/88OdTZ5fwE2uok
      Fv35w7XA7aKh/s4JGThQ+aygKO2ZSPERJ16hNyccOpP5Q9AbmjpTMR2MFkBxkNMZ
      5O+budULeFQHTsYn7Ig1UwR0ioedPI7MjoxMf3x2U61p720Ic1xX0GD1W8HTnDdJ
      Q7TdH5n2jPwbYCT5Ba4cy5us/jWVZXNIuiu59CBhzDx9QOZg
      -----END CERTIFICATE-----
    insecureEdgeTerminationPolicy: Redirect
    key: left out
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
    host: shop.wild.example.org
    routerCanonicalHostname: router-default.apps.example.com
    routerName: default
    wildcardPolicy: None
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  annotations:
    acme.openshift.io/secret-name: copy
    acme.openshift.io/status: |
      state: Ready
      reason: Issued
      message: The certificate is valid until 2027-04-02T11:58:06Z.
      install: route-acme
      issuer: live
      serial: 3b372ae00873e406
      renewAt: 2027-03-03T00:26:35Z
      names:
      - name: copied.apps.example.com
        state: Ready
      certificateMeta:
        notBefore: 2027-01-02T11:58:07Z
        notAfter: 2027-04-02T11:58:06Z
        domains:
        - copied.apps.example.com
      provisioningStatus:
        startedAt: 2027-01-02T11:58:06Z
        failures: 0
        orderURI: https://127.77.113.5:28443/my-order/ZUAURQkfudYjjhx0rQ7B0AQ3SipjJTNDcntm2IzcICg
        orderStatus: valid
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: '2027-01-02T11:58:06Z'
  generation: 2
  name: copied
  namespace: shop
  resourceVersion: '476'
  uid: 385fdcba-b8f4-4a8f-87de-629ad06305cb
spec:
  host: copied.apps.example.com
  port:
    targetPort: http
  tls:
    certificate: |
      -----BEGIN CERTIFICATE-----
      MIICpjCCAY6gAwIBAgIIOzcq4Ahz5AYwDQYJKoZIhvcNAQELBQAwKDEmMCQGA1UE
      AxMdUGViYmxlIEludGVybWVkaWF0ZSBDQSAxNzEzYTQwHhcNMjcwMTAyMTE1ODA3
      WhcNMjcwNDAyMTE1ODA2WjAiMSAwHgYDVQQDExdjb3BpZWQuYXBwcy5leGFtcGxl
      LmNvbTBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABN6TeTHV9BbMljJ46RBpFFRf
      +SGShZvesKZn+YlIAG92pJ/7kiFft0M0bA9g4K/qucW1inDGU7FTHdAEsB+ej2Oj
      gaQwgaEwDgYDVR0PAQH/BAQDAgWgMB0GA1UdJQQWMBQGCCsGAQUFBwMBBggrBgEF
      BQcDAjAMBgNVHRMBAf8EAjAAMB0GA1UdDgQWBBQ7n81OwoDJGgYGKO6UIOwn8Zlr
      VDAfBgNVHSMEGDAWgBRKQI/i+dT2W+fgfRMeSaAW9UboQzAiBgNVHREEGzAZghdj
      b3BpZWQuYXBwcy5leGFtcGxlLmNvbTANBgkqhkiG9w0BAQsFAAOCAQEAJelSQ+X2
      8mBLtUBGW+6zDbd5S/Syd+bYj84ByoRnrPJmwop63vTN7bSEhnXzInJIr1tITecU
      vIbfL4hTayeF3frMYXA2uIyOvnLu0ccsi0+SM5pVWgJSWQDemBuimdS7b1fIaJ+b
      CK7J6lZ7OoY6Zdn6nY06uCZ3p1nsUs3T5sGVAUUkgZ40XrUvWJCPy2LcCb+8vq+t
      vryGhcnDA4u8bEpD8JujlX5lWjzwJAbFFBRC8AXzD5kDNvNa+hYyIJFbfTEz+e/f
      2WqdGXYkD4gDdtve5DAKlMX/rZ3DDiSGr8XtoiDK+ImMInbO9b5NlC0bIaxbwcC0
      nzYbRTHe0WCVFg==
      -----END CERTIFICATE-----
      -----BEGIN CERTIFICATE-----
      MIIDUDCCAjigAwIBAgIIMEoI5vyy6TEwDQYJKoZIhvcNAQELBQAwIDEeMBwGA1UE
      AxMVUGViYmxlIFJvb3QgQ0EgMDE0ODFkMCAXDTI3MDEwMjExNTgwM1oYDzIwNTcw
      MTAyMTE1ODAzWjAoMSYwJAYDVQQDEx1QZWJibGUgSW50ZXJtZWRpYXRlIENBIDE3
      MTNhNDCCASIwDQYJKoZIhvcNAQEBBQADggEPADCCAQoCggEBAJ4OYH34ueQVnWYL
      GDtfICXzTgUHU8kXojMVaYM6oWwJ79FqFgRimNoMY9EedWey7AovbKcYXsvff0QY
      OYIFqt/hYWon8Q5Br+4Ex/qFDxww3tRlEq6qDEHn2pSXUDaIUQsZa9An6l6YoUn/
      oYBP3rw9uzWESt3YLSQcrDiFp1e3/Wxs2dreIu+atKJEBoiih/vsfcb4n9oswIAQ
      KHkHUeaq+m0c2EhtXGT4tpC9xIeAThnFUXFg1q8iShw/alxsBHPP5xUnYKDCOKGy
      OMQt2DJk9OchsCikNyViVIFXQYz6Arw3DvKIUWb/NUW1QXtY+ldSmhEYCqByZ+rz
      BQH2H6kCAwEAAaOBgzCBgDAOBgNVHQ8BAf8EBAMCAoQwHQYDVR0lBBYwFAYIKwYB
      BQUHAwEGCCsGAQUFBwMCMA8GA1UdEwEB/wQFMAMBAf8wHQYDVR0OBBYEFEpAj+L5
      1PZb5+B9Ex5JoBb1RuhDMB8GA1UdIwQYMBaAFDWrPIU4GdMpIvrkMOjysT51Y26T
      MA0GCSqGSIb3DQEBCwUAA4IBAQCyjx8L4QQgv6Fd54nugp8e8Rv2yNfKl9Kf2k88
      /qjV4qqtJR1VqOYH0F45CbO/2Vb1y0zetIw6EpgKVtn2JroAYOMzonQmWJQZDWUq
      nq9uc65oT9cTPYpd3srwTSJ9/H+isUXf5sT+ieQOrlJja3PVj/88OdTZ5fwE2uok
      Fv35w7XA7aKh/s4JGThQ+aygKO2ZSPERJ16hNyccOpP5Q9AbmjpTMR2MFkBxkNMZ
      5O+budULeFQHTsYn7Ig1UwR0ioedPI7MjoxMf3x2U61p720Ic1xX0GD1W8HTnDdJ
      Q7TdH5n2jPwbYCT5Ba4cy5us/jWVZXNIuiu59CBhzDx9QOZg
      -----END CERTIFICATE-----
    insecureEdgeTerminationPolicy: Redirect
    key: left out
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
    host: copied.apps.example.com
    routerCanonicalHostname: router-default.apps.example.com
    routerName: default
    wildcardPolicy: None
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  annotations:
    acme.openshift.io/delivery: secret
    acme.openshift.io/status: |
      state: Ready
      reason: Issued
      message: The certificate is valid until 2027-04-02T11:58:06Z.
      install: route-acme
      issuer: live
      serial: 2684f780a1b596a0
      renewAt: 2027-03-02T22:15:45Z
      names:
      - name: external.apps.example.com
        state: Ready
      certificateMeta:
        notBefore: 2027-01-02T11:58:07Z
        notAfter: 2027-04-02T11:58:06Z
        domains:
        - external.apps.example.com
      provisioningStatus:
        startedAt: 2027-01-02T11:58:06Z
        failures: 0
        orderURI: https://127.77.113.5:28443/my-order/BrmSk33mG2lUEzVzpSHRuGO2vrpdhMYcXFBO2zT_pRQ
        orderStatus: valid
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: '2027-01-02T11:58:06Z'
  generation: 2
  name: external
  namespace: shop
  resourceVersion: '485'
  uid: 05b243bb-ce63-4af0-b2a7-20c202830894
spec:
  host: external.apps.example.com
  port:
    targetPort: http
  tls:
    externalCertificate:
      name: external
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
    host: external.apps.example.com
    routerCanonicalHostname: router-default.apps.example.com
    routerName: default
    wildcardPolicy: None
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  annotations:
    acme.openshift.io/cert-issuer-name: older
    acme.openshift.io/key-algorithm: rsa-2048
    acme.openshift.io/status: |
      state: Ready
      reason: Issued
      message: The certificate is valid until 2027-04-02T11:58:06Z.
      install: route-acme
      issuer: older
      serial: 4cd7e9539bddf7d9
      renewAt: 2027-03-04T14:03:52Z
      names:
      - name: named.apps.example.com
        state: Ready
      certificateMeta:
        notBefore: 2027-01-02T11:58:07Z
        notAfter: 2027-04-02T11:58:06Z
        domains:
        - named.apps.example.com
      provisioningStatus:
        startedAt: 2027-01-02T11:58:06Z
        failures: 0
        orderURI: https://127.77.113.5:28443/my-order/iirnm6opXoCA5mV7_lpu5zcL2qzZt1YO89bUafONw0k
        orderStatus: valid
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: '2027-01-02T11:58:06Z'
  generation: 2
  name: named
  namespace: shop
  resourceVersion: '491'
  uid: 7ffad992-c2ea-4ca2-9bf5-4c973ef5f44d
spec:
  host: named.apps.example.com
  port:
    targetPort: http
  tls:
    certificate: |
      -----BEGIN CERTIFICATE-----
      MIIDbzCCAlegAwIBAgIITNfpU5vd99kwDQYJKoZIhvcNAQELBQAwKDEmMCQGA1UE
      AxMdUGViYmxlIEludGVybWVkaWF0ZSBDQSAxNzEzYTQwHhcNMjcwMTAyMTE1ODA3
      WhcNMjcwNDAyMTE1ODA2WjAhMR8wHQYDVQQDExZuYW1lZC5hcHBzLmV4YW1wbGUu
      Y29tMIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEA0WKpOokM85j1X5Vf
      mjeMtDrYemMM7yT2lca/AHJnTzJ12gE/UTYsYiqqfZAOK6sbVrOl84joXptRikP4
      21t2A/4UEbWOJGZVgckGe9HPVm3sjN0IZn7ZIGh4Jrmo9U8Zw0fAnuJAsBMBb32k
      dz/JqHYGaPEZN8fNilyVE5QsXmDO4BP5g8GjVFs+h/pNX5SQ4fw0fhrgMa5rk13t
      ztGKZd/CSDh7lyWpInV5LRYpXi7lMV/qIzv7RhvSnQDaq8Tvm7ckuBmHycLh97r8
      /EDFLfnt2jAhbf1fZaHfby58ZMTz0wdG3agLXCQ4EFNLOO4u7C6vo01R/xiWpK2w
      1VWHbQIDAQABo4GjMIGgMA4GA1UdDwEB/wQEAwIFoDAdBgNVHSUEFjAUBggrBgEF
      BQcDAQYIKwYBBQUHAwIwDAYDVR0TAQH/BAIwADAdBgNVHQ4EFgQUFuNZuiDd8HsB
      a/SC3/v7Nu5b4oQwHwYDVR0jBBgwFoAUSkCP4vnU9lvn4H0THkmgFvVG6EMwIQYD
      VR0RBBowGIIWbmFtZWQuYXBwcy5leGFtcGxlLmNvbTANBgkqhkiG9w0BAQsFAAOC
      AQEAbyJ9tqNzpGmBgM51xLhSuuArlOoxIAuN5bV+sI7aeaU1/vxBVyafBOJU3FBC
      wbmhQBJEP8fn/Hggu6w9uom9RJpqhioF8bZii2uVmJnk+dGwTxypLqctFwQ0cCh1
      ZuSpy4+z1GvjRLvqO3b3Uxr40+0qWgOPdNbOdgEj3eiPFv3qrejlI+oqE3ybtRVg
      lCocK7ZHknit0F3+7lZOd6SBWbwkg0Ay2v1DSMSl/0Y7bQIcXh71AqMZtmFz28u/
      PRiav0IVHam4xBH2xuLVA/0zDoiJixPby7FLQT7Hb++RjYYGvEyAPONN8c3du9Yw
      LS90bwOgQ78wlSOGTNaJe5xlqA==
      -----END CERTIFICATE-----
      -----BEGIN CERTIFICATE-----
      MIIDUDCCAjigAwIBAgIIMEoI5vyy6TEwDQYJKoZIhvcNAQELBQAwIDEeMBwGA1UE
      AxMVUGViYmxlIFJvb3QgQ0EgMDE0ODFkMCAXDTI3MDEwMjExNTgwM1oYDzIwNTcw
      MTAyMTE1ODAzWjAoMSYwJAYDVQQDEx1QZWJibGUgSW50ZXJtZWRpYXRlIENBIDE3
      MTNhNDCCASIwDQYJKoZIhvcNAQEBBQADggEPADCCAQoCggEBAJ4OYH34ueQVnWYL
      GDtfICXzTgUHU8kXojMVaYM6oWwJ79FqFgRimNoMY9EedWey7AovbKcYXsvff0QY
      OYIFqt/hYWon8Q5Br+4Ex/qFDxww3tRlEq6qDEHn2pSXUDaIUQsZa9An6l6YoUn/
      oYBP3rw9uzWESt3YLSQcrDiFp1e3/Wxs2dreIu+atKJEBoiih/vsfcb4n9oswIAQ
      KHkHUeaq+m0c2EhtXGT4tpC9xIeAThnFUXFg1q8iShw/alxsBHPP5xUnYKDCOKGy
      OMQt2DJk9OchsCikNyViVIFXQYz6Arw3DvKIUWb/NUW1QXtY+ldSmhEYCqByZ+rz
      BQH2H6kCAwEAAaOBgzCBgDAOBgNVHQ8BAf8EBAMCAoQwHQYDVR0lBBYwFAYIKwYB
      BQUHAwEGCCsGAQUFBwMCMA8GA1UdEwEB/wQFMAMBAf8wHQYDVR0OBBYEFEpAj+L5
      1PZb5+B9Ex5JoBb1RuhDMB8GA1UdIwQYMBaAFDWrPIU4GdMpIvrkMOjysT51Y26T
      MA0GCSqGSIb3DQEBCwUAA4IBAQCyjx8L4QQgv6Fd54nugp8e8Rv2yNfKl9Kf2k88
      /qjV4qqtJR1VqOYH0F45CbO/2Vb1y0zetIw6EpgKVtn2JroAYOMzonQmWJQZDWUq
      nq9uc65oT9cTPYpd3srwTSJ9/H+isUXf5sT+ieQOrlJja3PVj/88OdTZ5fwE2uok
      Fv35w7XA7aKh/s4JGThQ+aygKO2ZSPERJ16hNyccOpP5Q9AbmjpTMR2MFkBxkNMZ
      5O+budULeFQHTsYn7Ig1UwR0ioedPI7MjoxMf3x2U61p720Ic1xX0GD1W8HTnDdJ
      Q7TdH5n2jPwbYCT5Ba4cy5us/jWVZXNIuiu59CBhzDx9QOZg
      -----END CERTIFICATE-----
    insecureEdgeTerminationPolicy: Redirect
    key: left out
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
    host: named.apps.example.com
    routerCanonicalHostname: router-default.apps.example.com
    routerName: default
    wildcardPolicy: None
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  annotations:
    acme.openshift.io/revoke: 14a7488d1e20468d
    acme.openshift.io/status: |
      state: Ready
      reason: Issued
      message: The certificate is valid until 2027-04-02T11:58:07Z.
      install: route-acme
      issuer: live
      serial: 668194fdcbbe558b
      renewAt: 2027-03-01T07:20:33Z
      names:
      - name: plain.apps.example.com
        state: Ready
      certificateMeta:
        notBefore: 2027-01-02T11:58:08Z
        notAfter: 2027-04-02T11:58:07Z
        domains:
        - plain.apps.example.com
      provisioningStatus:
        startedAt: 2027-01-02T11:58:08Z
        failures: 0
        orderURI: https://127.77.113.5:28443/my-order/pftu9zsj6exbYlNiKVKd84q_BJML5scI2oOWPYBqBKc
        orderStatus: valid
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: '2027-01-02T11:58:06Z'
  generation: 3
  name: plain
  namespace: shop
  resourceVersion: '521'
  uid: 36376349-966c-49a6-8a05-fb68ad1fac00
spec:
  host: plain.apps.example.com
  port:
    targetPort: http
  tls:
    certificate: |
      -----BEGIN CERTIFICATE-----
      MIICpDCCAYygAwIBAgIIZoGU/cu+VYswDQYJKoZIhvcNAQELBQAwKDEmMCQGA1UE
      AxMdUGViYmxlIEludGVybWVkaWF0ZSBDQSAxNzEzYTQwHhcNMjcwMTAyMTE1ODA4
      WhcNMjcwNDAyMTE1ODA3WjAhMR8wHQYDVQQDExZwbGFpbi5hcHBzLmV4YW1wbGUu
      Y29tMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEHUeEq4puSzsy7mhbCPIgyXfU
      jxPiGD7t0VHUh1elU2aQMry5CpVRNUtG11se4z9SMqWTYnbeBWWgunlioYEYEKOB
      ozCBoDAOBgNVHQ8BAf8EBAMCBaAwHQYDVR0lBBYwFAYIKwYBBQUHAwEGCCsGAQUF
      BwMCMAwGA1UdEwEB/wQCMAAwHQYDVR0OBBYEFMq0LWoEqS+4uBgqfJUpq2IT0cJc
      MB8GA1UdIwQYMBaAFEpAj+L51PZb5+B9Ex5JoBb1RuhDMCEGA1UdEQQaMBiCFnBs
      YWluLmFwcHMuZXhhbXBsZS5jb20wDQYJKoZIhvcNAQELBQADggEBABABf4jskhMj
      teDU1Qo0zSAWzC5Ia9XYxOT3lKJGS95JQrRdO3/PTAHaow+EO0AxQZX6auKFSTT8
      bOSvu4FuCgJ5OAVAmrpjyWU2vBBxK04XT4fibVZneYN1n3LttoNsYo94qGbKvyQ2
      DqI4F/2c1T6qp+MupaIeKD47N/7otvRro2vlXUo1qIcbSEY7LJlkqLuDjlAUxCOz
      nmwNDF0nSC5s3ptPU5PIJ1Hk4GvC4XF10bJjDHBRJkMoB3r0JqZXs8JKiK3b0uY3
      RzOCA2EJydY/I7ql+bFht1pJDpNIGWcrTb9hRLr7ry0w8DJZPUNrboQ8qK7Y1DOl
      JbkY+0xH/mo=
      -----END CERTIFICATE-----
      -----BEGIN CERTIFICATE-----
      MIIDUDCCAjigAwIBAgIIMEoI5vyy6TEwDQYJKoZIhvcNAQELBQAwIDEeMBwGA1UE
      AxMVUGViYmxlIFJvb3QgQ0EgMDE0ODFkMCAXDTI3MDEwMjExNTgwM1oYDzIwNTcw
      MTAyMTE1ODAzWjAoMSYwJAYDVQQDEx1QZWJibGUgSW50ZXJtZWRpYXRlIENBIDE3
      MTNhNDCCASIwDQYJKoZIhvcNAQEBBQADggEPADCCAQoCggEBAJ4OYH34ueQVnWYL
      GDtfICXzTgUHU8kXojMVaYM6oWwJ79FqFgRimNoMY9EedWey7AovbKcYXsvff0QY
      OYIFqt/hYWon8Q5Br+4Ex/qFDxww3tRlEq6qDEHn2pSXUDaIUQsZa9An6l6YoUn/
      oYBP3rw9uzWESt3YLSQcrDiFp1e3/Wxs2dreIu+atKJEBoiih/vsfcb4n9oswIAQ
      KHkHUeaq+m0c2EhtXGT4tpC9xIeAThnFUXFg1q8iShw/alxsBHPP5xUnYKDCOKGy
      OMQt2DJk9OchsCikNyViVIFXQYz6Arw3DvKIUWb/NUW1QXtY+ldSmhEYCqByZ+rz
      BQH2H6kCAwEAAaOBgzCBgDAOBgNVHQ8BAf8EBAMCAoQwHQYDVR0lBBYwFAYIKwYB
      BQUHAwEGCCsGAQUFBwMCMA8GA1UdEwEB/wQFMAMBAf8wHQYDVR0OBBYEFEpAj+L5
      1PZb5+B9Ex5JoBb1RuhDMB8GA1UdIwQYMBaAFDWrPIU4GdMpIvrkMOjysT51Y26T
      MA0GCSqGSIb3DQEBCwUAA4IBAQCyjx8L4QQgv6Fd54nugp8e8Rv2yNfKl9Kf2k88
      /qjV4qqtJR1VqOYH0F45CbO/2Vb1y0zetIw6EpgKVtn2JroAYOMzonQmWJQZDWUq
      nq9uc65oT9cTPYpd3srwTSJ9/H+isUXf5sT+ieQOrlJja3PVj/88OdTZ5fwE2uok
      Fv35w7XA7aKh/s4JGThQ+aygKO2ZSPERJ16hNyccOpP5Q9AbmjpTMR2MFkBxkNMZ
      5O+budULeFQHTsYn7Ig1UwR0ioedPI7MjoxMf3x2U61p720Ic1xX0GD1W8HTnDdJ
      Q7TdH5n2jPwbYCT5Ba4cy5us/jWVZXNIuiu59CBhzDx9QOZg
      -----END CERTIFICATE-----
    insecureEdgeTerminationPolicy: Redirect
    key: left out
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
    host: plain.apps.example.com
    routerCanonicalHostname: router-default.apps.example.com
    routerName: default
    wildcardPolicy: None
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  annotations:
    acme.openshift.io/status: |
      state: Ready
      reason: Issued
      message: The certificate is valid until 2027-04-02T11:58:06Z.
      install: route-acme
      issuer: live
      serial: 3b6839f52228397f
      renewAt: 2027-03-03T13:51:18Z
      names:
      - name: replaced.apps.example.com
        state: Ready
      certificateMeta:
        notBefore: 2027-01-02T11:58:07Z
        notAfter: 2027-04-02T11:58:06Z
        domains:
        - replaced.apps.example.com
      provisioningStatus:
        startedAt: 2027-01-02T11:58:07Z
        failures: 0
        orderURI: https://127.77.113.5:28443/my-order/nM8H9cxx4AETuaVhBNIN7YmWNsXF1HQTBxoh1rCjlRM
        orderStatus: valid
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: '2027-01-02T11:58:06Z'
  generation: 2
  name: replaced
  namespace: shop
  resourceVersion: '496'
  uid: 2c7f3fc1-4449-4ae1-af2c-985db894cc58
spec:
  host: replaced.apps.example.com
  port:
    targetPort: http
  tls:
    certificate: |
      -----BEGIN CERTIFICATE-----
      MIICxzCCAa+gAwIBAgIIO2g59SIoOX8wDQYJKoZIhvcNAQELBQAwKDEmMCQGA1UE
      AxMdUGViYmxlIEludGVybWVkaWF0ZSBDQSAxNzEzYTQwHhcNMjcwMTAyMTE1ODA3
      WhcNMjcwNDAyMTE1ODA2WjAkMSIwIAYDVQQDExlyZXBsYWNlZC5hcHBzLmV4YW1w
      bGUuY29tMHYwEAYHKoZIzj0CAQYFK4EEACIDYgAE2Vsrj2X4Y6ZRlntwsP41utUm
      qWlrrbNxuH7Ye55TSzcABsLvWS7vjOSsZc97WKtDyrZoFEfqvLvgiEROVfsaODL3
      R4pqKs2COUeQNqxgHLLXk/LUSHpe3FUqkhSphEnwo4GmMIGjMA4GA1UdDwEB/wQE
      AwIFoDAdBgNVHSUEFjAUBggrBgEFBQcDAQYIKwYBBQUHAwIwDAYDVR0TAQH/BAIw
      ADAdBgNVHQ4EFgQUMDPLgk4s52FxtfT9dEdluq2y8FwwHwYDVR0jBBgwFoAUSkCP
      4vnU9lvn4H0THkmgFvVG6EMwJAYDVR0RBB0wG4IZcmVwbGFjZWQuYXBwcy5leGFt
      cGxlLmNvbTANBgkqhkiG9w0BAQsFAAOCAQEAdaYNNErDiOZ1M2N7tqMOByCAInRu
      pzJvHuglRHhkdkuiQsG3tUVPv8pwCejdGAHSmJ7hLPOvUYUlM/VsbE3JY6OJ9EJO
      1iXKPopcyF3TBv2JVilEA3ACZpb4yk2sj2gmZpf3zCnTOiC5aMHvDrTGgtWc+3fH
      ACV18CsDwVL/ult5pHjcUFcN7gZOdIu970zO0WC5XwtEo8M07OvGkPoLzB0WmkVz
      kwGm0mGlEVPaB5LIv6AtCrVGi4chcjK+JZ2H7RrdY27PjKSYea6V7CxlybzOiC5I
      01KlBxfc64N23VWYV4Km8RDjehUm19FA6aHQQbyFD1NwON2QJE57xh9vFQ==
      -----END CERTIFICATE-----
      -----BEGIN CERTIFICATE-----
      MIIDUDCCAjigAwIBAgIIMEoI5vyy6TEwDQYJKoZIhvcNAQELBQAwIDEeMBwGA1UE
      AxMVUGViYmxlIFJvb3QgQ0EgMDE0ODFkMCAXDTI3MDEwMjExNTgwM1oYDzIwNTcw
      MTAyMTE1ODAzWjAoMSYwJAYDVQQDEx1QZWJibGUgSW50ZXJtZWRpYXRlIENBIDE3
      MTNhNDCCASIwDQYJKoZIhvcNAQEBBQADggEPADCCAQoCggEBAJ4OYH34ueQVnWYL
      GDtfICXzTgUHU8kXojMVaYM6oWwJ79FqFgRimNoMY9EedWey7AovbKcYXsvff0QY
      OYIFqt/hYWon8Q5Br+4Ex/qFDxww3tRlEq6qDEHn2pSXUDaIUQsZa9An6l6YoUn/
      oYBP3rw9uzWESt3YLSQcrDiFp1e3/Wxs2dreIu+atKJEBoiih/vsfcb4n9oswIAQ
      KHkHUeaq+m0c2EhtXGT4tpC9xIeAThnFUXFg1q8iShw/alxsBHPP5xUnYKDCOKGy
      OMQt2DJk9OchsCikNyViVIFXQYz6Arw3DvKIUWb/NUW1QXtY+ldSmhEYCqByZ+rz
      BQH2H6kCAwEAAaOBgzCBgDAOBgNVHQ8BAf8EBAMCAoQwHQYDVR0lBBYwFAYIKwYB
      BQUHAwEGCCsGAQUFBwMCMA8GA1UdEwEB/wQFMAMBAf8wHQYDVR0OBBYEFEpAj+L5
      1PZb5+B9Ex5JoBb1RuhDMB8GA1UdIwQYMBaAFDWrPIU4GdMpIvrkMOjysT51Y26T
      MA0GCSqGSIb3DQEBCwUAA4IBAQCyjx8L4QQgv6Fd54nugp8e8Rv2yNfKl9Kf2k88
      /qjV4qqtJR1VqOYH0F45CbO/2Vb1y0zetIw6EpgKVtn2JroAYOMzonQmWJQZDWUq
      nq9uc65oT9cTPYpd3srwTSJ9/H+isUXf5sT+ieQOrlJja3PVj/88OdTZ5fwE2uok
      Fv35w7XA7aKh/s4JGThQ+aygKO2ZSPERJ16hNyccOpP5Q9AbmjpTMR2MFkBxkNMZ
      5O+budULeFQHTsYn7Ig1UwR0ioedPI7MjoxMf3x2U61p720Ic1xX0GD1W8HTnDdJ
      Q7TdH5n2jPwbYCT5Ba4cy5us/jWVZXNIuiu59CBhzDx9QOZg
      -----END CERTIFICATE-----
    key: left out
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
    host: replaced.apps.example.com
    routerCanonicalHostname: router-default.apps.example.com
    routerName: default
    wildcardPolicy: None
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  annotations:
    acme.openshift.io/delivery: secret
    acme.openshift.io/status: |
      state: Ready
      reason: Issued
      message: The certificate is valid until 2027-04-02T11:58:06Z.
      install: route-acme
      issuer: live
      serial: 67e899c4bf23e66c
      renewAt: 2027-02-28T21:33:46Z
      names:
      - name: by-namespace.apps.example.com
        state: Ready
      certificateMeta:
        notBefore: 2027-01-02T11:58:07Z
        notAfter: 2027-04-02T11:58:06Z
        domains:
        - by-namespace.apps.example.com
      provisioningStatus:
        startedAt: 2027-01-02T11:58:06Z
        failures: 0
        orderURI: https://127.77.113.5:28443/my-order/ajLXO2B-0sxW4duXT4t8pPDdQRYc5UR8A_WNbacTN_E
        orderStatus: valid
  creationTimestamp: '2027-01-02T11:58:06Z'
  generation: 2
  name: by-namespace
  namespace: team
  resourceVersion: '497'
  uid: 868a2d7f-e2a6-4aaf-b8ba-d06c12a9c15c
spec:
  host: by-namespace.apps.example.com
  port:
    targetPort: http
  tls:
    externalCertificate:
      name: by-namespace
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
    host: by-namespace.apps.example.com
    routerCanonicalHostname: router-default.apps.example.com
    routerName: default
    wildcardPolicy: None
