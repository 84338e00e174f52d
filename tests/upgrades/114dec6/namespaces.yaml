apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2027-01-02T11:58:03Z'
  labels:
    kubernetes.io/metadata.name: openshift-config
    pod-security.kubernetes.io/enforce: restricted
  name: openshift-config
  resourceVersion: '284'
  uid: ef7b6657-b833-4287-b408-dcaf4dcb2207
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2027-01-02T11:58:03Z'
  labels:
    kubernetes.io/metadata.name: openshift-ingress
    pod-security.kubernetes.io/enforce: restricted
  name: openshift-ingress
  resourceVersion: '290'
  uid: 834a2c47-3bd1-465f-9445-e2d4d8db01cb
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2027-01-02T11:58:03Z'
  labels:
    kubernetes.io/metadata.name: shop
    pod-security.kubernetes.io/enforce: restricted
  name: shop
  resourceVersion: '235'
  uid: d2992bf0-1afa-4b82-b14e-7e6b98512aa2
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    acme.openshift.io/manage-routes: 'true'
  creationTimestamp: '2027-01-02T11:58:06Z'
  labels:
    kubernetes.io/metadata.name: team
    pod-security.kubernetes.io/enforce: restricted
  name: team
  resourceVersion: '330'
  uid: 2d34e281-fbd6-40e4-8017-97aefb4234e6
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
