# A dashboard, YAML samples and a quick start for OpenShift's web console. Needs a cluster admin.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- ../../chart/console
patches:
# The console reads dashboards only in openshift-config-managed, and an overlay's `namespace` would move this one.
# Inside a List, kustomize leaves it alone.
- target: {kind: ConfigMap, name: openshift-acme-dashboard}
  options: {allowKindChange: true}
  patch: |
    - {op: add, path: /items, value: [{apiVersion: v1, kind: ConfigMap, metadata: {}}]}
    - {op: copy, from: /metadata/name, path: /items/0/metadata/name}
    - {op: move, from: /metadata/namespace, path: /items/0/metadata/namespace}
    - {op: move, from: /metadata/labels, path: /items/0/metadata/labels}
    - {op: move, from: /data, path: /items/0/data}
    - {op: replace, path: /kind, value: List}
