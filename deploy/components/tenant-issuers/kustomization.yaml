# Adds AcmeIssuers and AcmeCertificates to the built-in admin, edit and view roles. Needs a cluster admin.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- clusterroles.yaml
