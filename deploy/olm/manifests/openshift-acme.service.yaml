# Written by `make generate`. Edit its source, which tests/generated.rs names.
apiVersion: v1
kind: Service
metadata:
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
  name: openshift-acme
spec:
  ports:
  - name: http
    port: 8080
    targetPort: http
  selector:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
