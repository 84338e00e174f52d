apiVersion: v1
kind: Secret
metadata:
  annotations:
    acme.openshift.io/format: '1'
    acme.openshift.io/record: '{"namespace":"shop","names":["in-flight.apps.example.com"],"namespaceUid":"9a3db5f9-a932-4671-b033-094e56069327","targets":[{"uid":"10da92f1-b805-4fab-a9b0-7329e72cc3b6","since":"2026-12-26T12:36:31.878Z"}],"choice":{"issuer":{"kind":"ConfigMap","namespace":"route-acme","name":"pebble"},"rank":{"tenantOwned":false,"priority":0,"created":"2026-12-26T12:36:28Z"},"directory":"https://127.198.133.5:28443/dir","named":false},"current":null,"nextKey":"ecdsa-p384","order":{"url":"https://127.198.133.5:28443/my-order/3K8dtpXcgp-T2OMVz7AKxXyEApzEY6i_D01ZVG1AaKY","issuer":{"kind":"ConfigMap","namespace":"route-acme","name":"pebble"},"account":"h4pfmlura8mkgco79pkb","thumbprint":"NP5_uPX8sO96n9dLZDJYIEBxz7XAV0za1BoDWihw7g8","profile":"shortlived","request":"5svob8nk96rsdgibtp6i","started":"2026-12-26T12:36:31.878Z","clockSkew":0,"proofs":[{"name":"in-flight.apps.example.com","authorization":"https://127.198.133.5:28443/authZ/OLg6wcCje8jiNKuPsSuwgZUPNbhLtHAf7qaQGrQwSZY","challenge":"https://127.198.133.5:28443/chalZ/ZVAXsiB3LaKylkxLbZagc100dgbROdfV9Pu8lMNvhTM","method":{"http01":{"token":"ltBL9-sppR76IxtV-hyI3bG06_HaDtmGPMKPrLQXqUQ","answer":"ltBL9-sppR76IxtV-hyI3bG06_HaDtmGPMKPrLQXqUQ.NP5_uPX8sO96n9dLZDJYIEBxz7XAV0za1BoDWihw7g8","exposer":"exposer-co5cbds6p80oo8klec4h3edrllnim20uo6m7s6qg0h8bg9e796lg"}},"accepted":false}]},"pins":[{"host":"in-flight.apps.example.com","token":"ltBL9-sppR76IxtV-hyI3bG06_HaDtmGPMKPrLQXqUQ","exposer":"exposer-co5cbds6p80oo8klec4h3edrllnim20uo6m7s6qg0h8bg9e796lg"}],"lastAttempt":"2026-12-26T12:36:31.878Z"}'
  creationTimestamp: 2026-12-26T12:36:31Z
  labels:
    acme.openshift.io/record: 'true'
  name: record-1pacmchlusoidmqovu72
  namespace: route-acme
  resourceVersion: '326'
  uid: 2d1f9e46-b49a-4052-bb2f-b214eac20638
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    acme.openshift.io/format: '1'
    acme.openshift.io/record: '{"namespace":"shop","names":["backing-off-tuned.apps.example.com"],"namespaceUid":"9a3db5f9-a932-4671-b033-094e56069327","targets":[{"uid":"e987cd7e-d8b0-4b86-88a5-bda91b0cd01e","since":"2026-12-26T12:36:30.295Z"}],"choice":{"issuer":{"kind":"ConfigMap","namespace":"route-acme","name":"pebble"},"rank":{"tenantOwned":false,"priority":0,"created":"2026-12-26T12:36:28Z"},"directory":"https://127.198.133.5:28443/dir","named":false},"current":null,"nextKey":"rsa-2048","pins":[{"host":"backing-off-tuned.apps.example.com","token":"CMBK8eJC47w4L0oxKtHE0I4vMKA7K_irUKjNqWWYiwc","exposer":"exposer-t7dq3a0u9kdspb6a2g9qbfdqfbg5fvnqqefn0h207intqq4m83ag"}],"lastAttempt":"2026-12-26T12:36:30.295Z","backoff":{"problem":{"reason":"ValidationFailed","cause":"The CA could not validate backing-off-tuned.apps.example.com: CAA record prevents issuance (caa).","fix":"A CAA record forbids this CA. Add the CA to the domain''s CAA records, or use another issuer."},"names":[["backing-off-tuned.apps.example.com",{"reason":"ValidationFailed","cause":"The CA could not validate backing-off-tuned.apps.example.com: CAA record prevents issuance (caa).","fix":"A CAA record forbids this CA. Add the CA to the domain''s CAA records, or use another issuer."}]],"at":"2026-12-26T12:36:30.627Z","until":"2026-12-26T12:37:30.627Z","failures":1,"failedValidations":["2026-12-26T12:36:30.627Z"],"request":"ksrv502n70sr4pblthql","checkFailed":false,"limit":null}}'
  creationTimestamp: 2026-12-26T12:36:30Z
  labels:
    acme.openshift.io/record: 'true'
  name: record-5cjn3jrba20dgr0nbn03
  namespace: route-acme
  resourceVersion: '314'
  uid: b6377015-fe77-44ab-8227-f05e3697e052
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    acme.openshift.io/format: '1'
    acme.openshift.io/record: '{"namespace":"shop","names":["backing-off.apps.example.com"],"namespaceUid":"9a3db5f9-a932-4671-b033-094e56069327","targets":[{"uid":"f5d750cb-6b20-4df7-ae8a-e018bb78f398","since":"2026-12-26T12:36:30.287Z"}],"choice":{"issuer":{"kind":"ConfigMap","namespace":"route-acme","name":"pebble"},"rank":{"tenantOwned":false,"priority":0,"created":"2026-12-26T12:36:28Z"},"directory":"https://127.198.133.5:28443/dir","named":false},"current":null,"nextKey":"ecdsa-p256","pins":[{"host":"backing-off.apps.example.com","token":"eT_F2_VI3dI1Y3w1y4s84_nrHmo8crfGCwhGL2Bag2g","exposer":"exposer-7mdncutuuqtom3h6tdpb18kv7v9ljrj4o5s0mrlgt434cc24prgg"}],"lastAttempt":"2026-12-26T12:36:30.287Z","backoff":{"problem":{"reason":"ValidationFailed","cause":"The CA could not validate backing-off.apps.example.com: CAA record prevents issuance (caa).","fix":"A CAA record forbids this CA. Add the CA to the domain''s CAA records, or use another issuer."},"names":[["backing-off.apps.example.com",{"reason":"ValidationFailed","cause":"The CA could not validate backing-off.apps.example.com: CAA record prevents issuance (caa).","fix":"A CAA record forbids this CA. Add the CA to the domain''s CAA records, or use another issuer."}]],"at":"2026-12-26T12:36:30.492Z","until":"2026-12-26T12:37:30.492Z","failures":1,"failedValidations":["2026-12-26T12:36:30.492Z"],"request":"4ij6qp42dlhke8tlnfdt","checkFailed":false,"limit":null}}'
  creationTimestamp: 2026-12-26T12:36:30Z
  labels:
    acme.openshift.io/record: 'true'
  name: record-9ikhnvb4i6qtrpsk3dg3
  namespace: route-acme
  resourceVersion: '310'
  uid: fe6c64f2-e044-44c9-9b45-4ea69d78d4c8
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    acme.openshift.io/format: '1'
    acme.openshift.io/record: '{"namespace":"shop","names":["at-rest.apps.example.com"],"namespaceUid":"9a3db5f9-a932-4671-b033-094e56069327","targets":[{"uid":"b0ace30f-0342-42bb-9320-3340aa6ded32","since":"2026-12-26T12:36:29.921Z"}],"choice":{"issuer":{"kind":"ConfigMap","namespace":"route-acme","name":"pebble"},"rank":{"tenantOwned":false,"priority":0,"created":"2026-12-26T12:36:28Z"},"directory":"https://127.198.133.5:28443/dir","named":false},"current":{"fingerprint":"bfv239o754pc0t3a9kof","serial":"3cbd962a9fe266f0","names":["at-rest.apps.example.com"],"notBefore":"2026-12-26T12:36:30Z","notAfter":"2027-03-26T12:36:29Z","keyAlgorithm":"ecdsa-p256","ariId":"PgBMjlRr7yKGRyjoQVaReoxdqSc.PL2WKp_iZvA","obtained":"2026-12-26T12:36:30.171Z","account":"h4pfmlura8mkgco79pkb","directory":"https://127.198.133.5:28443/dir","orderUrl":"https://127.198.133.5:28443/my-order/R9dlZDdmSGNrTZF7odavISthM8ZhTZvxpxjyihawlP8","profile":null,"window":null,"bornDue":false,"revoked":false},"pins":[{"host":"at-rest.apps.example.com","token":"fsp7yBEum5IYQZQHcMDHyM3ZIpSN290daAeCwB-04RQ","exposer":"exposer-r6h5orniflg13amc6pcia11n5jahah8slr77kar9u8ucpsh7ssag"}],"earned":["https://127.198.133.5:28443/authZ/3uqJtSXj5jn_u3Ig-ohfWbBQEMHdfKZikpKowD0VuUk"],"lastAttempt":"2026-12-26T12:36:29.921Z","issued":["2026-12-26T12:36:30.171Z"]}'
  creationTimestamp: 2026-12-26T12:36:29Z
  labels:
    acme.openshift.io/record: 'true'
  name: record-bscnikauasn9e2onfl8j
  namespace: route-acme
  resourceVersion: '293'
  uid: 607b812c-38d5-4bfb-bb6f-75b5d58d420c
type: Opaque
