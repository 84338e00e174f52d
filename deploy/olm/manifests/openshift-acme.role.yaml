# Written by `make generate`. Edit its source, which tests/generated.rs names.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
  name: openshift-acme
rules:
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - get
  - create
  - patch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - update
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - list
  - watch
