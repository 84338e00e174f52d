# The controller asks the API server whose token a scraper sent, and whether it may read the metrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: openshift-acme-metrics-auth
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:auth-delegator
subjects:
- kind: ServiceAccount
  name: openshift-acme
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: openshift-acme-metrics-reader
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: openshift-acme-metrics-reader
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: openshift-acme-metrics-reader
subjects:
- kind: ServiceAccount
  name: openshift-acme-metrics-reader
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: openshift-acme-metrics-reader
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
---
# OpenShift's Prometheus for user workloads takes a token only from a Secret. Kubernetes fills this one in.
apiVersion: v1
kind: Secret
metadata:
  name: openshift-acme-metrics-reader
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
  annotations:
    kubernetes.io/service-account.name: openshift-acme-metrics-reader
type: kubernetes.io/service-account-token
