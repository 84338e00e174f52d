# Serves the metrics over TLS, and only to a token that may read them. Needs a cluster admin.
# List it after `monitoring`, whose ServiceMonitor it changes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
- ../../chart/secure-metrics
