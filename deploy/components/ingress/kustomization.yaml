# Manages annotated Ingresses too. A variable turns it on, so an overlay may replace the arguments.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Role|ClusterRole, name: openshift-acme}
  patch: |
    - op: add
      path: /rules/-
      value:
        apiGroups: [networking.k8s.io]
        resources: [ingresses]
        verbs: [get, list, watch, create, patch, delete]
# An Ingress's class decides which kind of exposer reaches it. Only a ClusterRole can grant this.
- target: {kind: ClusterRole, name: openshift-acme}
  patch: |
    - op: add
      path: /rules/-
      value:
        apiGroups: [networking.k8s.io]
        resources: [ingressclasses]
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
            - name: ROUTE_ACME_INGRESS
              value: "true"
