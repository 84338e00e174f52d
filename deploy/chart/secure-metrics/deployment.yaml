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
        - {name: ROUTE_ACME_METRICS_TLS_DIR, value: /etc/route-acme/metrics}
        - {name: ROUTE_ACME_METRICS_AUTH, value: "true"}
        volumeMounts:
        - {name: metrics-tls, mountPath: /etc/route-acme/metrics, readOnly: true}
      volumes:
      - name: metrics-tls
        secret: {secretName: openshift-acme-metrics-tls}
