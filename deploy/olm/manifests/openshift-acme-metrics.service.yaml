# Written by `make generate`. Edit its source, which tests/generated.rs names.
apiVersion: v1
kind: Service
metadata:
  labels:
    app: openshift-acme
    app.kubernetes.io/component: metrics
    app.kubernetes.io/name: route-acme
  name: openshift-acme-metrics
spec:
  ports:
  - name: metrics
    port: 9090
    targetPort: metrics
  selector:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
