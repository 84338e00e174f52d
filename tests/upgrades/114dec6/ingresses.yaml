apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  annotations:
    acme.openshift.io/replace: 'true'
    acme.openshift.io/status: |
      state: Ready
      reason: Issued
      message: The certificate is valid until 2027-04-02T11:58:07Z.
      install: route-acme
      issuer: live
      serial: 194b18ec60f19a3
      renewAt: 2027-03-04T03:05:25Z
      names:
      - name: taken.apps.example.com
        state: Ready
      certificateMeta:
        notBefore: 2027-01-02T11:58:08Z
        notAfter: 2027-04-02T11:58:07Z
        domains:
        - taken.apps.example.com
      provisioningStatus:
        startedAt: 2027-01-02T11:58:08Z
        failures: 0
        orderURI: https://127.77.113.5:28443/my-order/5BLkZO9Km1apiQxKxDp7hJNEzH3tmmZNLmL1rg_tRBM
        orderStatus: valid
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: '2027-01-02T11:58:08Z'
  generation: 1
  name: taken
  namespace: shop
  resourceVersion: '545'
  uid: 48ca158a-e10b-404e-9ac8-58302ee16a50
spec:
  rules:
  - host: taken.apps.example.com
    http:
      paths:
      - backend:
          service:
            name: app
            port:
              name: http
        path: /
        pathType: Prefix
  tls:
  - hosts:
    - taken.apps.example.com
    secretName: taken-tls
status:
  loadBalancer: {}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  annotations:
    acme.openshift.io/status: |
      state: Ready
      reason: Issued
      message: The certificate is valid until 2027-04-02T11:58:07Z.
      install: route-acme
      issuer: live
      serial: 6eac75e649706b57
      renewAt: 2027-03-05T12:17:45Z
      names:
      - name: web.apps.example.com
        state: Ready
      - name: www.apps.example.com
        state: Ready
      certificateMeta:
        notBefore: 2027-01-02T11:58:08Z
        notAfter: 2027-04-02T11:58:07Z
        domains:
        - web.apps.example.com
        - www.apps.example.com
      provisioningStatus:
        startedAt: 2027-01-02T11:58:08Z
        failures: 0
        orderURI: https://127.77.113.5:28443/my-order/I1cWBGMxFsIailkDn-WN6YfTgu0p2WRw1cudD8b906k
        orderStatus: valid
    kubernetes.io/tls-acme: 'true'
  creationTimestamp: '2027-01-02T11:58:08Z'
  generation: 1
  name: web
  namespace: shop
  resourceVersion: '550'
  uid: 63bf6916-4837-4379-b2c2-23ff5bfc23ad
spec:
  rules:
  - host: web.apps.example.com
    http:
      paths:
      - backend:
          service:
            name: app
            port:
              name: http
        path: /
        pathType: Prefix
  - host: www.apps.example.com
    http:
      paths:
      - backend:
          service:
            name: app
            port:
              name: http
        path: /
        pathType: Prefix
  tls:
  - hosts:
    - web.apps.example.com
    - www.apps.example.com
    secretName: web-tls
status:
  loadBalancer: {}
