# cluster-wide, single-namespace or specific-namespaces. Only the first needs a cluster admin.
layout: cluster-wide
# For specific-namespaces: the namespaces to serve beside the release's own. They must exist.
namespaces: []
# For cluster-wide: change it for a second release on the same cluster.
clusterRoleName: openshift-acme

image:
  # Required. docs/start/install.md says how to build one.
  repository: ""
  tag: latest
  pullSecrets: []

# Shared issuers by name, each with the fields of an AcmeIssuer's spec. They are written as
# ConfigMaps, so they need no CRD.
#   letsencrypt:
#     directoryURL: https://acme-v02.api.letsencrypt.org/directory
issuers: {}

# Manage annotated Ingresses too.
ingress: false
# Manage annotated Gateways too.
gateway: false
# Manage the certificates of IngressControllers, the API server, the console and OAuth too. Needs cluster-wide.
clusterCertificates: false
# Order nothing for a Route that its routers' trusted default certificate covers.
useDefaultCertificate: false
# Ignore the issuers in tenants' namespaces.
sharedIssuersOnly: false
# The most new certificates that a namespace gets from shared issuers in a week. 0 is no limit.
maxNewCertificatesPerNamespace: 0
# Grant the rights that `acme.openshift.io/delivery: secret` needs.
secretDelivery: false
# Let a namespaced layout read AcmeIssuers and AcmeCertificates.
issuerCRDs: false
# Add AcmeIssuers and AcmeCertificates to the built-in admin, edit and view roles. Needs a cluster admin.
tenantIssuers: false
# Add a NetworkPolicy for a namespace that denies egress by default.
egressPolicy: false

proxy:
  https: ""
  http: ""
  noProxy: ""

trustBundle:
  # Trust the cluster's own CA bundle, which OpenShift injects.
  inject: false
  # Or trust the key ca-bundle.crt of this ConfigMap.
  configMap: ""

monitoring:
  # Add the ServiceMonitor and the alerts. Needs the Prometheus Operator's CRDs.
  enabled: false
  # The namespaces that may reach the metrics port, which shows every tenant's hosts. List only ones that exist:
  # on OpenShift anyone may create a project of any name that does not begin with openshift-.
  namespaces: [openshift-user-workload-monitoring, openshift-monitoring]

replicas: 2
# More flags for `route-acme run`.
args: []
env: []
volumes: []
volumeMounts: []
serviceAccountAnnotations: {}
podAnnotations: {}
priorityClassName: ""
affinity: {}
nodeSelector: {}
tolerations: []
resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    cpu: "1"
    memory: 256Mi
