# For `acme.openshift.io/delivery: secret`: lets the controller give the router access to one TLS
# Secret at a time. The API server stops it from granting any right that it does not hold itself.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Role|ClusterRole, name: openshift-acme}
  patch: |
    - op: add
      path: /rules/-
      value:
        apiGroups: [rbac.authorization.k8s.io]
        resources: [roles, rolebindings]
        verbs: [create, list, watch]
    # Such a Secret must outlive its Route, and only who may delete an object may change its owners.
    - op: add
      path: /rules/-
      value:
        apiGroups: [""]
        resources: [secrets]
        verbs: [delete]
