apiVersion: console.openshift.io/v1
kind: ConsoleYAMLSample
metadata:
  name: openshift-acme-route
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
spec:
  targetResource: {apiVersion: route.openshift.io/v1, kind: Route}
  title: A Route with a certificate from route-acme
  description: The annotation asks for a certificate, which is then renewed. Set the host and the Service.
  yaml: |
    apiVersion: route.openshift.io/v1
    kind: Route
    metadata:
      name: shop
      annotations:
        kubernetes.io/tls-acme: "true"
    spec:
      host: shop.example.com
      to: {kind: Service, name: shop}
      tls: {termination: edge, insecureEdgeTerminationPolicy: Redirect}
---
apiVersion: console.openshift.io/v1
kind: ConsoleYAMLSample
metadata:
  name: openshift-acme-certificate
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
spec:
  targetResource: {apiVersion: acme.openshift.io/v1alpha1, kind: AcmeCertificate}
  title: A certificate in a Secret
  description: For a workload that ends TLS itself. A Route must serve the name, unless the issuer uses DNS-01.
  yaml: |
    apiVersion: acme.openshift.io/v1alpha1
    kind: AcmeCertificate
    metadata:
      name: db
    spec:
      dnsNames: [db.example.com]
      secretName: db-tls
---
apiVersion: console.openshift.io/v1
kind: ConsoleYAMLSample
metadata:
  name: openshift-acme-issuer
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
spec:
  targetResource: {apiVersion: acme.openshift.io/v1alpha1, kind: AcmeIssuer}
  title: Let's Encrypt's staging CA, for this project
  description: Its certificates are not trusted, and its rate limits are generous. Use it for trials.
  yaml: |
    apiVersion: acme.openshift.io/v1alpha1
    kind: AcmeIssuer
    metadata:
      name: letsencrypt-staging
    spec:
      directoryURL: https://acme-staging-v02.api.letsencrypt.org/directory
---
apiVersion: console.openshift.io/v1
kind: ConsoleYAMLSample
metadata:
  name: openshift-acme-cluster-issuer
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
spec:
  targetResource: {apiVersion: acme.openshift.io/v1alpha1, kind: ClusterAcmeIssuer}
  title: Let's Encrypt, for every project
  description: Validates hosts by HTTP-01, so port 80 of the router must be open to the internet.
  yaml: |
    apiVersion: acme.openshift.io/v1alpha1
    kind: ClusterAcmeIssuer
    metadata:
      name: letsencrypt
    spec:
      directoryURL: https://acme-v02.api.letsencrypt.org/directory
---
apiVersion: console.openshift.io/v1
kind: ConsoleYAMLSample
metadata:
  name: openshift-acme-cluster-issuer-dns
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
spec:
  targetResource: {apiVersion: acme.openshift.io/v1alpha1, kind: ClusterAcmeIssuer}
  title: Let's Encrypt with DNS-01 at Route 53
  description: Grants a zone to one project, for wildcards and private hosts. Needs the option cloud-identity.
  yaml: |
    apiVersion: acme.openshift.io/v1alpha1
    kind: ClusterAcmeIssuer
    metadata:
      name: letsencrypt-dns
    spec:
      directoryURL: https://acme-v02.api.letsencrypt.org/directory
      solvers:
      - http01: {}
      - dnsZones: [shop.example.com]
        namespaces: [shop]
        dns01:
          route53: {region: us-east-1}
