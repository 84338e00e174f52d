kind: Template
apiVersion: template.openshift.io/v1
parameters: [{name: HOST}, {name: NAME, value: db}]
objects:
- apiVersion: acme.openshift.io/v1alpha1
  kind: AcmeCertificate
  metadata: {name: "${NAME}"}
  spec: {dnsNames: ["${HOST}"], secretName: "${{NAME}}"}
