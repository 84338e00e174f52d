apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: openshift-acme
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
rules:
- apiGroups: [route.openshift.io]
  resources: [routes]
  verbs: [get, list, watch, create, patch, delete]
# OpenShift asks for this of whoever sets a host or a certificate.
- apiGroups: [route.openshift.io]
  resources: [routes/custom-host]
  verbs: [create]
- apiGroups: [""]
  resources: [events]
  verbs: [get, create, patch]
# TLS Secrets, and the account keys and credentials of a namespace's own issuers.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch]
# The backend that exposers point at.
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch, create, update, delete]
# A namespace made again under an old name must not inherit the old one's keys. Its annotations can
# also manage or pause its Routes.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
# A backend lists the controller's own pods, so no pod starts for a challenge.
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [get, create, update]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices/restricted]
  verbs: [create]
- apiGroups: [acme.openshift.io]
  resources: [acmeissuers, clusteracmeissuers]
  verbs: [list, watch]
- apiGroups: [acme.openshift.io]
  resources: [acmecertificates]
  verbs: [get, list, watch]
- apiGroups: [acme.openshift.io]
  resources: [acmeissuers/status, clusteracmeissuers/status, acmecertificates/status]
  verbs: [patch]
# Whether another install that wants the same Route is still alive.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [route-acme]
  verbs: [get]
# The routers' domains. A tenant can write any host into the status of a Route that has spec.subdomain.
- apiGroups: [operator.openshift.io]
  resources: [ingresscontrollers]
  verbs: [list, watch]
