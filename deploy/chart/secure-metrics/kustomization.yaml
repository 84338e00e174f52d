# These files live in the chart because Helm reads nothing outside it. For kustomize, use
# ../../components/secure-metrics.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- rights.yaml
patches:
- path: deployment.yaml
- path: service.yaml
- path: servicemonitor.yaml
  target: {kind: ServiceMonitor, name: openshift-acme}
# The certificate's name holds the namespace, which the overlay sets after this component has run.
# Only a var is filled in late enough: `replacements` would see no namespace yet.
vars:
- name: METRICS_NAMESPACE
  objref: {apiVersion: v1, kind: Service, name: openshift-acme-metrics}
  fieldref: {fieldpath: metadata.namespace}
configurations:
- var-references.yaml
