{{- if .Values.tenantIssuers }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "route-acme.metadata" (dict "root" $ "name" "openshift-acme-issuers-admin") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [acme.openshift.io]
  resources: [acmeissuers, acmecertificates]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- {apiGroups: [acme.openshift.io], resources: [acmeissuers/status, acmecertificates/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "route-acme.metadata" (dict "root" $ "name" "openshift-acme-issuers-view") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- {apiGroups: [acme.openshift.io], resources: [acmeissuers, acmecertificates], verbs: [get, list, watch]}
{{- end }}
