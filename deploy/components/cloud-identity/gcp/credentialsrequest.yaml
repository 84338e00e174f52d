# For `ccoctl gcp`. Change secretRef.namespace if the controller runs elsewhere.
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata:
  name: route-acme
  namespace: openshift-cloud-credential-operator
spec:
  secretRef: {name: openshift-acme-cloud-credentials, namespace: route-acme}
  serviceAccountNames: [openshift-acme]
  providerSpec:
    apiVersion: cloudcredential.openshift.io/v1
    kind: GCPProviderSpec
    predefinedRoles: [roles/dns.admin]
