apiVersion: v1
data:
  tls.key: bGVmdCBvdXQ=
kind: Secret
metadata:
  annotations:
    acme.openshift.io/account-id: t9n0r8ocge7ti2mjegrg
    acme.openshift.io/account-url: https://127.77.113.5:28443/my-account/2c4385531380d0cc
    acme.openshift.io/contacts-digest: seoc8gkovge196nruj49
  creationTimestamp: '2027-01-02T11:58:06Z'
  name: live
  namespace: route-acme
  resourceVersion: '375'
  uid: 01fd4ded-e2cc-4b80-93e0-45d816679085
type: Opaque
---
apiVersion: v1
data:
  tls.key: bGVmdCBvdXQ=
kind: Secret
metadata:
  annotations:
    acme.openshift.io/account-id: vi954s7nl2ukn7905kt7
    acme.openshift.io/account-url: https://127.77.113.5:28443/my-account/6dd025a3f2235bc9
    acme.openshift.io/contacts-digest: seoc8gkovge196nruj49
  creationTimestamp: '2027-01-02T11:58:06Z'
  name: older
  namespace: route-acme
  resourceVersion: '411'
  uid: 1fc03b31-4003-4f1f-a355-dd03c7129516
type: Opaque
