# OpenShift's service CA writes a certificate for the Service into this Secret, and rotates it.
apiVersion: v1
kind: Service
metadata:
  name: openshift-acme-metrics
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: openshift-acme-metrics-tls
