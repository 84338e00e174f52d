# These files live in the chart because Helm reads nothing outside it. For kustomize, use
# ../../components/console.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- dashboard.yaml
- samples.yaml
- quickstart.yaml
