# Manages annotated Gateways too. The controller patches only their status annotation.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Role|ClusterRole, name: openshift-acme}
  patch: |
    - op: add
      path: /rules/-
      value:
        apiGroups: [gateway.networking.k8s.io]
        resources: [gateways]
        verbs: [get, list, watch, patch]
    - op: add
      path: /rules/-
      value:
        apiGroups: [gateway.networking.k8s.io]
        resources: [httproutes]
        verbs: [get, list, watch, create, delete]
    - op: add
      path: /rules/-
      value:
        apiGroups: [gateway.networking.k8s.io]
        resources: [referencegrants]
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
            - name: ROUTE_ACME_GATEWAY
              value: "true"
