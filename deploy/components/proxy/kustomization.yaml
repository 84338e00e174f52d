# Sends traffic to CAs, DNS providers and the self check through an egress proxy. The overlay makes
# the ConfigMap, with HTTPS_PROXY, HTTP_PROXY and NO_PROXY: see docs/start/install.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment, name: openshift-acme}
  patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: openshift-acme
    spec:
      template:
        spec:
          containers:
          - name: openshift-acme
            envFrom:
            - configMapRef:
                name: openshift-acme-proxy
