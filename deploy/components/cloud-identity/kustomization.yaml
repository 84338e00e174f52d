# Lets shared issuers use Route 53, Azure DNS or Google Cloud DNS with no static key. The folders beside this file hold
# the CredentialsRequest for each cloud: see docs/tasks/dns01.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
- ../../chart/cloud-identity
