# These files live in the chart because Helm reads nothing outside it. For kustomize, use
# ../../components/cloud-identity.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- path: deployment.yaml
