apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: acmeissuers.acme.openshift.io
spec:
  group: acme.openshift.io
  names:
    categories:
    - acme
    kind: AcmeIssuer
    plural: acmeissuers
    singular: acmeissuer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .spec.directoryURL
      name: Directory
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An ACME issuer for the Routes and Ingresses of its namespace.
        properties:
          spec:
            description: A certificate authority that speaks ACME, and how names are validated.
            properties:
              accountKeyAlgorithm:
                description: The kind of key for a new account, with the same default.
                enum:
                - ecdsa-p256
                - ecdsa-p384
                - rsa-2048
                - rsa-3072
                - rsa-4096
                - null
                nullable: true
                type: string
              accountSecretName:
                description: The Secret that keeps the account key. It is made if missing. The default is the issuer's name.
                nullable: true
                type: string
              byNameOnly:
                description: It serves only objects that name it, whatever its rank.
                nullable: true
                type: boolean
              caBundle:
                description: PEM certificates to trust for the CA's own HTTPS, beside the system's.
                nullable: true
                type: string
              commonName:
                description: Puts the first name of at most 64 bytes into the subject of the certificate request, as some CAs demand.
                nullable: true
                type: boolean
              contacts:
                default: []
                description: 'Addresses at which the CA can reach you: mailto: URLs, or bare e-mail addresses.'
                items:
                  type: string
                type: array
              directoryURL:
                description: The CA's ACME directory. Using it accepts the CA's terms of service.
                type: string
              externalAccountBinding:
                description: Ties the ACME account to an account that you have with the CA.
                nullable: true
                properties:
                  keyID:
                    description: The key's identifier.
                    type: string
                  keySecretRef:
                    description: The HMAC key, in base64 as the CA shows it.
                    properties:
                      key:
                        description: The key within it.
                        type: string
                      name:
                        description: The Secret's name.
                        type: string
                    required:
                    - key
                    - name
                    type: object
                required:
                - keyID
                - keySecretRef
                type: object
              fallback:
                description: Another issuer, for urgent certificates while this CA is down or rate-limiting.
                nullable: true
                properties:
                  after:
                    description: How long this CA must have been failing, such as 30m. The default is 1h.
                    nullable: true
                    type: string
                  issuer:
                    description: The other issuer's name. A shared issuer can name only a shared one.
                    type: string
                required:
                - issuer
                type: object
              keyAlgorithm:
                description: The kind of key for certificates, unless a Route names another. The default is ecdsa-p256, or rsa-2048 if the CA refuses that.
                enum:
                - ecdsa-p256
                - ecdsa-p384
                - rsa-2048
                - rsa-3072
                - rsa-4096
                - null
                nullable: true
                type: string
              preferredChain:
                description: Where the CA offers several chains, the common name of the root to lead to.
                nullable: true
                type: string
              priority:
                description: A Route that names no issuer takes the one with the highest priority. The default is 0.
                format: int64
                nullable: true
                type: integer
              profile:
                description: The ACME profile to order, unless a Route names another.
                nullable: true
                type: string
              solvers:
                default: []
                description: How names are validated. A solver that lists the name wins, and then the longest matching zone. The default is http01 for all.
                items:
                  description: One way of validating names, and who may use it for which.
                  properties:
                    dns01:
                      description: Publish a TXT record. Wildcards need this.
                      nullable: true
                      properties:
                        acmeDNS:
                          description: acme-dns, which works with any DNS host.
                          nullable: true
                          properties:
                            accountSecretRef:
                              description: The JSON file that maps each domain to its acme-dns account.
                              properties:
                                key:
                                  description: The key within it.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            url:
                              description: The URL of its API.
                              type: string
                          required:
                          - accountSecretRef
                          - url
                          type: object
                        allowHidingHosts:
                          description: Use DNS-01 also for a host that exists only through a wildcard, though it then stops resolving for a while.
                          type: boolean
                        azureDNS:
                          description: Azure DNS.
                          nullable: true
                          properties:
                            clientID:
                              description: The application or managed identity. With workload identity, the default is the controller's AZURE_CLIENT_ID.
                              nullable: true
                              type: string
                            clientSecretSecretRef:
                              description: The application's client secret.
                              nullable: true
                              properties:
                                key:
                                  description: The key within it.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            endpoint:
                              description: The URL of Resource Manager, if not the environment's.
                              nullable: true
                              type: string
                            environment:
                              description: The default is AzurePublicCloud.
                              enum:
                              - AzurePublicCloud
                              - AzureUSGovernmentCloud
                              - AzureChinaCloud
                              - null
                              nullable: true
                              type: string
                            loginEndpoint:
                              description: The URL of the login service. The default is endpoint if that is set, and else the environment's.
                              nullable: true
                              type: string
                            resourceGroup:
                              description: The resource group that holds the zones.
                              type: string
                            subscriptionID:
                              description: The subscription that holds the zones.
                              type: string
                            tenantID:
                              description: The Entra tenant. With workload identity, the default is the controller's AZURE_TENANT_ID.
                              nullable: true
                              type: string
                          required:
                          - resourceGroup
                          - subscriptionID
                          type: object
                        cloudDNS:
                          description: Google Cloud DNS.
                          nullable: true
                          properties:
                            endpoint:
                              description: The API's URL, if not Google's own.
                              nullable: true
                              type: string
                            managedZone:
                              description: The managed zone's name. The default is the public zone that holds the host.
                              nullable: true
                              type: string
                            project:
                              description: The ID of the project that holds the zones.
                              type: string
                            serviceAccountSecretRef:
                              description: A service account's JSON key.
                              nullable: true
                              properties:
                                key:
                                  description: The key within it.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - project
                          type: object
                        cloudflare:
                          description: Cloudflare.
                          nullable: true
                          properties:
                            apiTokenSecretRef:
                              description: An API token that may edit the zone's DNS.
                              properties:
                                key:
                                  description: The key within it.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            endpoint:
                              description: The API's URL, if not Cloudflare's own.
                              nullable: true
                              type: string
                            zoneID:
                              description: The zone, for a token that may not list zones.
                              nullable: true
                              type: string
                          required:
                          - apiTokenSecretRef
                          type: object
                        resolvers:
                          default: []
                          description: Resolvers (IP:PORT) to wait for, where the zone's own servers cannot be reached from the cluster.
                          items:
                            type: string
                          type: array
                        rfc2136:
                          description: Dynamic updates, as BIND and Knot take them.
                          nullable: true
                          properties:
                            nameserver:
                              description: HOST or HOST:PORT of the zone's primary server.
                              type: string
                            tsigAlgorithm:
                              description: The default is hmac-sha256.
                              enum:
                              - hmac-sha256
                              - hmac-sha384
                              - hmac-sha512
                              - null
                              nullable: true
                              type: string
                            tsigKeyName:
                              description: The key's name, as the server knows it.
                              type: string
                            tsigSecretRef:
                              description: The key's secret, in base64.
                              properties:
                                key:
                                  description: The key within it.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - nameserver
                          - tsigKeyName
                          - tsigSecretRef
                          type: object
                        route53:
                          description: Amazon Route 53.
                          nullable: true
                          properties:
                            accessKeyIDSecretRef:
                              description: The access key's ID.
                              nullable: true
                              properties:
                                key:
                                  description: The key within it.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            endpoint:
                              description: The API's URL, if not Amazon's global one.
                              nullable: true
                              type: string
                            hostedZoneID:
                              description: The hosted zone. The default is the public zone of the right name.
                              nullable: true
                              type: string
                            region:
                              description: The region of the token service, and of the endpoint if one is set.
                              nullable: true
                              type: string
                            roleARN:
                              description: The role to assume, with the access key or else with the web identity. For the latter, the default is the controller's role.
                              nullable: true
                              type: string
                            secretAccessKeySecretRef:
                              description: The access key's secret.
                              nullable: true
                              properties:
                                key:
                                  description: The key within it.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            stsEndpoint:
                              description: The URL of the token service, if not Amazon's.
                              nullable: true
                              type: string
                          type: object
                        settleTime:
                          description: How long to wait after the value is visible, such as 30s. The default is 20s; 5s for rfc2136; and 0s for route53 and cloudDNS, which report when a change is done.
                          nullable: true
                          type: string
                        webhook:
                          description: One of cert-manager's webhook solvers.
                          nullable: true
                          properties:
                            config:
                              description: Passed on as it is. Secrets that it names are in the controller's namespace.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            groupName:
                              description: The API group that the webhook serves.
                              type: string
                            solverName:
                              description: The solver's name within that group.
                              type: string
                          required:
                          - groupName
                          - solverName
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: dns01 needs exactly one of rfc2136, route53, cloudflare, azureDNS, cloudDNS, acmeDNS and webhook; check the spelling
                        rule: '[has(self.rfc2136), has(self.route53), has(self.cloudflare), has(self.azureDNS), has(self.cloudDNS), has(self.acmeDNS), has(self.webhook)].filter(set, set).size() == 1'
                    dnsNames:
                      description: Exactly these names, such as *.apps.example.com. It wins over dnsZones.
                      items:
                        type: string
                      type: array
                    dnsZones:
                      default: []
                      description: The zones that this solver is for, with all names below them. With neither this nor dnsNames, it is for every name.
                      items:
                        type: string
                      type: array
                    http01:
                      description: Answer the CA on port 80, through a temporary Route.
                      nullable: true
                      type: object
                    namespaceSelector:
                      description: More namespaces that may use it, by their labels. An empty selector means all.
                      nullable: true
                      properties:
                        matchExpressions:
                          default: []
                          description: Conditions that must all hold.
                          items:
                            description: A condition on one label.
                            properties:
                              key:
                                description: The label.
                                type: string
                              operator:
                                description: How it relates to the values.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                default: []
                                description: For In and NotIn.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          default: {}
                          description: Labels that must all be present with these values.
                          type: object
                      type: object
                    namespaces:
                      default: []
                      description: The namespaces that may use it. A shared issuer needs this or namespaceSelector for dns01 and preauthorized.
                      items:
                        type: string
                      type: array
                    preauthorized:
                      description: For zones that the CA has authorized beforehand, and so sets no challenge for.
                      nullable: true
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: a solver needs exactly one of http01, dns01 and preauthorized; check the spelling
                    rule: '[has(self.http01), has(self.dns01), has(self.preauthorized)].filter(set, set).size() == 1'
                maxItems: 100
                type: array
              staging:
                description: Marks a test CA, as is implied for well-known ones. It loses every tie, and replaces no production certificate unless a Route names it.
                nullable: true
                type: boolean
            required:
            - directoryURL
            type: object
          status:
            description: What the controller has found out about the issuer.
            nullable: true
            properties:
              accountURL:
                description: The ACME account, for CAA records and for the CA's support.
                nullable: true
                type: string
              conditions:
                default: []
                description: Ready is true once the account is registered. Its reason tells when a rate limit holds orders back.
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
            type: object
        required:
        - spec
        title: AcmeIssuer
        type: object
    served: true
    storage: true
    subresources:
      status: {}
