apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: openshift-acme
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
spec:
  podSelector:
    matchLabels:
      app: openshift-acme
      app.kubernetes.io/name: route-acme
  policyTypes: [Ingress]
  ingress:
  # Challenge answers are public, and a router on the host network matches no pod selector.
  - ports:
    - port: 8080
  # Metrics name every tenant's hosts.
  - ports:
    - port: 9090
    from:
    - namespaceSelector:
        matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: In
          values: [openshift-user-workload-monitoring, openshift-monitoring]
