apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: openshift-acme-issuers-admin
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [acme.openshift.io]
  resources: [acmeissuers, acmecertificates]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
# So that a project admin can pass it on to a controller of their own.
- apiGroups: [acme.openshift.io]
  resources: [acmeissuers/status, acmecertificates/status]
  verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: openshift-acme-issuers-view
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [acme.openshift.io]
  resources: [acmeissuers, acmecertificates]
  verbs: [get, list, watch]
