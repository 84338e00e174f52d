# Lets a namespaced install read AcmeIssuers and AcmeCertificates; the cluster-wide one already may. It is no
# part of the layouts because project admins can grant it only once tenant-issuers is on the cluster.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Role, name: openshift-acme}
  patch: |
    - op: add
      path: /rules/-
      value:
        apiGroups: [acme.openshift.io]
        resources: [acmeissuers]
        verbs: [list, watch]
    - op: add
      path: /rules/-
      value:
        apiGroups: [acme.openshift.io]
        resources: [acmeissuers/status, acmecertificates/status]
        verbs: [patch]
    - op: add
      path: /rules/-
      value:
        apiGroups: [acme.openshift.io]
        resources: [acmecertificates]
        verbs: [get, list, watch]
