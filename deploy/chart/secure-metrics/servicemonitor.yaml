apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: openshift-acme
spec:
  endpoints:
  - port: metrics
    interval: 30s
    scheme: https
    authorization:
      credentials: {name: openshift-acme-metrics-reader, key: token}
    tlsConfig:
      ca:
        configMap: {name: openshift-service-ca.crt, key: service-ca.crt}
      serverName: openshift-acme-metrics.$(METRICS_NAMESPACE).svc
