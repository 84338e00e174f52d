# Written by `make generate`. Edit its source, which tests/generated.rs names.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
  name: openshift-acme
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: openshift-acme
      app.kubernetes.io/name: route-acme
  unhealthyPodEvictionPolicy: AlwaysAllow
