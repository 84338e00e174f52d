# The parts of the ClusterServiceVersion that are written by hand. `make generate` adds the version, and the Deployment
# and rights of the cluster-wide layout, and writes manifests/.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  annotations:
    capabilities: Seamless Upgrades
    categories: Security, Networking
    description: Certificates from Let's Encrypt, or any ACME CA, for Routes
    # The default namespace is shared with other operators, and ours holds every key.
    operatorframework.io/suggested-namespace: route-acme
    features.operators.openshift.io/disconnected: "true"
    features.operators.openshift.io/proxy-aware: "true"
    features.operators.openshift.io/fips-compliant: "false"
    features.operators.openshift.io/tls-profiles: "false"
    features.operators.openshift.io/token-auth-aws: "false"
    features.operators.openshift.io/token-auth-azure: "false"
    features.operators.openshift.io/token-auth-gcp: "false"
  labels:
    operatorframework.io/os.linux: supported
    operatorframework.io/arch.amd64: supported
    operatorframework.io/arch.arm64: supported
spec:
  displayName: route-acme
  description: |
    Annotate a Route with `kubernetes.io/tls-acme=true`, and it gets a certificate that is renewed from then on.

    Install it into a namespace of its own, since that namespace holds the key of every certificate. Then add an issuer
    there, such as the release's `issuer-letsencrypt-live.yaml`.

    The CRDs are optional, and are in the release's `crds.yaml`. They are not part of this bundle, since OLM would let
    every project's editors write them.
  keywords: [acme, tls, certificates, letsencrypt]
  provider: {name: route-acme}
  maturity: alpha
  minKubeVersion: 1.24.0
  installModes:
  - {type: OwnNamespace, supported: false}
  - {type: SingleNamespace, supported: false}
  - {type: MultiNamespace, supported: false}
  - {type: AllNamespaces, supported: true}
  install:
    strategy: deployment
