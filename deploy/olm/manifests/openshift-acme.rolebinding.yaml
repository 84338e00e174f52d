# Written by `make generate`. Edit its source, which tests/generated.rs names.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
  name: openshift-acme
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: openshift-acme
subjects:
- kind: ServiceAccount
  name: openshift-acme
