# cluster-wide, single-namespace or specific-namespaces. Only the first needs a cluster admin.
layout: cluster-wide
# For specific-namespaces: the namespaces to serve beside the release's own. They must exist.
namespaces: []
# For cluster-wide: change it for a second release on the same cluster.
clusterRoleName: openshift-acme

image:
  # The default is the release's image. In a checkout it is the one that deploy/build.yaml makes in this namespace.
  repository: ""
  # With neither of these, a release uses its own digest and a checkout the tag latest. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: ""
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
# Serve the metrics over TLS, and only to a token that may read them. Needs a cluster admin.
secureMetrics: false
# Add a dashboard, YAML samples and a quick start to OpenShift's web console. Needs a cluster admin.
console: false
# Give shared issuers the cloud identity in the Secret openshift-acme-cloud-credentials: see docs/tasks/dns01.md.
cloudIdentity: false

crds:
  # Install and upgrade the CRDs. They are kept when the release is uninstalled. Needs a cluster admin.
  install: false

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
  # For the ServiceMonitor and the PrometheusRule, if your Prometheus selects them by label.
  labels: {}
  # The URL under which docs/ is found, for each alert's runbook_url. The default is the release's own.
  sourceURL: ""

replicas: 2
# More flags for `route-acme run`.
args: []
env: []
volumes: []
volumeMounts: []
serviceAccountAnnotations: {}
podAnnotations: {}
podLabels: {}
# For every object and the pods.
commonLabels: {}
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
