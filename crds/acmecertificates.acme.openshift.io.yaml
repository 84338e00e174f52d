apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: acmecertificates.acme.openshift.io
spec:
  group: acme.openshift.io
  names:
    categories:
    - acme
    kind: AcmeCertificate
    plural: acmecertificates
    singular: acmecertificate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.secretName
      name: Secret
      type: string
    - jsonPath: .status.issuer
      name: Issuer
      type: string
    - jsonPath: .status.notAfter
      name: Expires
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A certificate in a Secret, for names that need not have a Route.
        properties:
          spec:
            description: Which names to get a certificate for, and where to put it.
            properties:
              dnsNames:
                description: A name needs a Route, Ingress or Gateway in this namespace, or a dns01 or preauthorized solver that is granted to it.
                items:
                  type: string
                maxItems: 100
                minItems: 1
                type: array
              issuerName:
                description: The default is the issuer with the highest rank.
                nullable: true
                type: string
              keyAlgorithm:
                description: The default is the issuer's.
                enum:
                - ecdsa-p256
                - ecdsa-p384
                - rsa-2048
                - rsa-3072
                - rsa-4096
                - null
                nullable: true
                type: string
              keystore:
                description: pkcs12 adds keystore.p12 to the Secret.
                nullable: true
                type: string
              keystoreAlias:
                description: The alias of the keystore's entry. The default is certificate.
                nullable: true
                type: string
              keystorePasswordKey:
                description: The password's key in that Secret. The default is password.
                nullable: true
                type: string
              keystorePasswordSecret:
                description: The Secret with the keystore's password.
                nullable: true
                type: string
              profile:
                description: The ACME profile to order.
                nullable: true
                type: string
              renewBefore:
                description: A duration such as 30d, or a share of the lifetime such as 33%.
                nullable: true
                type: string
              secretFormats:
                description: 'More keys for the Secret: tls-combined.pem, key.der, ca.crt and truststore.p12.'
                items:
                  description: A further key of a TLS Secret, made from its pair.
                  enum:
                  - combined-pem
                  - der
                  - ca
                  - truststore
                  type: string
                nullable: true
                type: array
              secretName:
                description: The TLS Secret to write. It stays when this object is deleted.
                type: string
              secretTemplate:
                description: Metadata for the Secret.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations to add.
                    nullable: true
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels to add.
                    nullable: true
                    type: object
                type: object
            required:
            - dnsNames
            - secretName
            type: object
          status:
            description: What the controller has done.
            nullable: true
            properties:
              conditions:
                default: []
                description: Ready is true while the Secret holds a good certificate for the names.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              issuer:
                description: Who made the certificate.
                nullable: true
                type: string
              notAfter:
                description: When it expires.
                nullable: true
                type: string
              renewAt:
                description: When it is due for renewal.
                nullable: true
                type: string
              report:
                description: The YAML that a Route has in the annotation acme.openshift.io/status.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: AcmeCertificate
        type: object
    served: true
    storage: true
    subresources:
      status: {}
