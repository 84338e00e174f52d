apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata: {name: live}
spec:
  acme:
    server: https://ca.example/directory
    email: ops@example.com
    privateKeySecretRef: {name: keys}
    externalAccountBinding: {keyID: id, keySecretRef: {name: keys, key: token}}
    solvers:
    - http01: {ingress: {}}
    - selector: {dnsZones: [example.org], matchLabels: {dns: "yes"}}
      dns01: {cloudflare: {apiTokenSecretRef: {name: keys, key: token}}}
    - selector: {dnsNames: ["*.example.net"]}
      dns01: {route53: {accessKeyID: AKIA, secretAccessKeySecretRef: {name: keys, key: token}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: keys, namespace: cert-manager}, data: {tls.key: eA==, token: eA==}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, uid: "1"}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: blog, namespace: shop, uid: "2", annotations: {cert-manager.io/cluster-issuer: live}}
spec: {tls: [{hosts: [blog.example.com], secretName: blog}], rules: [{host: blog.example.com}]}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: blog, namespace: shop, ownerReferences: [{kind: Ingress, name: blog, uid: "2"}]}
spec: {dnsNames: [blog.example.com], secretName: blog, issuerRef: {kind: ClusterIssuer, name: live}}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: blog
  namespace: shop
  annotations: {cert-manager.io/certificate-name: blog}
  ownerReferences: [{kind: Certificate, name: blog, uid: "3"}]
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: db, namespace: shop, labels: {dns: "yes"}}
spec:
  dnsNames: [db.example.org, "*.example.net"]
  secretName: db
  issuerRef: {kind: ClusterIssuer, name: live}
  privateKey: {algorithm: ECDSA, size: 384}
  renewBefore: 360h
  secretTemplate: {labels: {app: db}}
  additionalOutputFormats: [{type: DER}]
