apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: openshift-acme
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
spec:
  maxUnavailable: 1
  # Without this, replicas that crash would block a node's drain. OpenShift before 4.14 drops the field.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app: openshift-acme
      app.kubernetes.io/name: route-acme
