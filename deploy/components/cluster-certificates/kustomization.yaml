# Manages the cluster's own certificates too. It is for the cluster-wide layout, which may already write their Secrets.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: ClusterRole, name: openshift-acme}
  patch: |
    - op: add
      path: /rules/-
      value:
        apiGroups: [operator.openshift.io]
        resources: [ingresscontrollers]
        verbs: [get, list, watch, patch]
    - op: add
      path: /rules/-
      value:
        apiGroups: [config.openshift.io]
        resources: [apiservers, ingresses]
        verbs: [get, list, watch, patch]
    - op: add
      path: /rules/-
      value:
        apiGroups: [config.openshift.io]
        resources: [infrastructures]
        verbs: [list, watch]
- target: {kind: Deployment, name: openshift-acme}
  patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: openshift-acme
    spec:
      template:
        spec:
          containers:
          - name: openshift-acme
            env:
            - name: ROUTE_ACME_CLUSTER_CERTIFICATES
              value: "true"
