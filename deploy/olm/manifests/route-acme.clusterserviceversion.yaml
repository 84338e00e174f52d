# Written by `make generate`. Edit its source, which tests/generated.rs names.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  annotations:
    capabilities: Seamless Upgrades
    categories: Security, Networking
    containerImage: route-acme
    description: Certificates from Let's Encrypt, or any ACME CA, for Routes
    features.operators.openshift.io/disconnected: 'true'
    features.operators.openshift.io/fips-compliant: 'false'
    features.operators.openshift.io/proxy-aware: 'true'
    features.operators.openshift.io/tls-profiles: 'false'
    features.operators.openshift.io/token-auth-aws: 'false'
    features.operators.openshift.io/token-auth-azure: 'false'
    features.operators.openshift.io/token-auth-gcp: 'false'
    olm.skipRange: <0.1.0
    operatorframework.io/suggested-namespace: route-acme
  labels:
    operatorframework.io/arch.amd64: supported
    operatorframework.io/arch.arm64: supported
    operatorframework.io/os.linux: supported
  name: route-acme.v0.1.0
spec:
  description: |
    Annotate a Route with `kubernetes.io/tls-acme=true`, and it gets a certificate that is renewed from then on.

    Install it into a namespace of its own, since that namespace holds the key of every certificate. Then add an issuer
    there, such as the release's `issuer-letsencrypt-live.yaml`.

    The CRDs are optional, and are in the release's `crds.yaml`. They are not part of this bundle, since OLM would let
    every project's editors write them.
  displayName: route-acme
  install:
    spec:
      clusterPermissions:
      - rules:
        - apiGroups:
          - route.openshift.io
          resources:
          - routes
          verbs:
          - get
          - list
          - watch
          - create
          - patch
          - delete
        - apiGroups:
          - route.openshift.io
          resources:
          - routes/custom-host
          verbs:
          - create
        - apiGroups:
          - ''
          resources:
          - events
          verbs:
          - get
          - create
          - patch
        - apiGroups:
          - ''
          resources:
          - secrets
          verbs:
          - get
          - list
          - watch
          - create
          - patch
        - apiGroups:
          - ''
          resources:
          - configmaps
          verbs:
          - list
          - watch
        - apiGroups:
          - ''
          resources:
          - services
          verbs:
          - get
          - list
          - watch
          - create
          - update
          - delete
        - apiGroups:
          - ''
          resources:
          - namespaces
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - discovery.k8s.io
          resources:
          - endpointslices
          verbs:
          - get
          - create
          - update
        - apiGroups:
          - discovery.k8s.io
          resources:
          - endpointslices/restricted
          verbs:
          - create
        - apiGroups:
          - acme.openshift.io
          resources:
          - acmeissuers
          - clusteracmeissuers
          verbs:
          - list
          - watch
        - apiGroups:
          - acme.openshift.io
          resources:
          - acmecertificates
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - acme.openshift.io
          resources:
          - acmeissuers/status
          - clusteracmeissuers/status
          - acmecertificates/status
          verbs:
          - patch
        - apiGroups:
          - coordination.k8s.io
          resourceNames:
          - route-acme
          resources:
          - leases
          verbs:
          - get
        - apiGroups:
          - operator.openshift.io
          resources:
          - ingresscontrollers
          verbs:
          - list
          - watch
        serviceAccountName: openshift-acme
      deployments:
      - label:
          app: openshift-acme
          app.kubernetes.io/name: route-acme
        name: openshift-acme
        spec:
          replicas: 2
          selector:
            matchLabels:
              app: openshift-acme
          template:
            metadata:
              labels:
                app: openshift-acme
                app.kubernetes.io/name: route-acme
            spec:
              containers:
              - args:
                - run
                env:
                - name: POD_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.name
                - name: POD_NAMESPACE
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.namespace
                - name: CURRENT_NAMESPACE
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.namespace
                - name: POD_IP
                  valueFrom:
                    fieldRef:
                      fieldPath: status.podIP
                - name: ROUTE_ACME_METRICS_LISTEN
                  value: 127.0.0.1:9090
                image: route-acme
                livenessProbe:
                  httpGet:
                    path: /healthz
                    port: http
                  periodSeconds: 20
                  timeoutSeconds: 5
                name: openshift-acme
                ports:
                - containerPort: 8080
                  name: http
                - containerPort: 9090
                  name: metrics
                readinessProbe:
                  httpGet:
                    path: /readyz
                    port: http
                  periodSeconds: 5
                  timeoutSeconds: 3
                resources:
                  limits:
                    cpu: '1'
                    memory: 256Mi
                  requests:
                    cpu: 10m
                    memory: 64Mi
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities:
                    drop:
                    - ALL
                  readOnlyRootFilesystem: true
              securityContext:
                runAsNonRoot: true
                seccompProfile:
                  type: RuntimeDefault
              serviceAccountName: openshift-acme
              topologySpreadConstraints:
              - labelSelector:
                  matchLabels:
                    app: openshift-acme
                    app.kubernetes.io/name: route-acme
                maxSkew: 1
                topologyKey: kubernetes.io/hostname
                whenUnsatisfiable: ScheduleAnyway
    strategy: deployment
  installModes:
  - supported: false
    type: OwnNamespace
  - supported: false
    type: SingleNamespace
  - supported: false
    type: MultiNamespace
  - supported: true
    type: AllNamespaces
  keywords:
  - acme
  - tls
  - certificates
  - letsencrypt
  maturity: alpha
  minKubeVersion: 1.24.0
  provider:
    name: route-acme
  relatedImages:
  - image: route-acme
    name: route-acme
  version: 0.1.0
