{{- $bundle := .Values.trustBundle.configMap }}
{{- if .Values.trustBundle.inject }}
{{- if $bundle }}{{ fail "set trustBundle.inject or trustBundle.configMap, not both" }}{{ end }}
{{- $bundle = "openshift-acme-trust-bundle" }}
{{- end }}
{{- $volumes := .Values.volumes }}
{{- $mounts := .Values.volumeMounts }}
{{- if $bundle }}
{{- $items := list (dict "key" "ca-bundle.crt" "path" "ca-bundle.crt") }}
{{- $volumes = append $volumes (dict "name" "trust-bundle" "configMap" (dict "name" $bundle "items" $items)) }}
{{- $mounts = append $mounts (dict "name" "trust-bundle" "mountPath" "/etc/route-acme/trust" "readOnly" true) }}
{{- end }}
{{- $env := list }}
{{- /* These options add to the pod what their kustomize patches do. */}}
{{- range $option, $isOn := dict "secure-metrics" .Values.secureMetrics "cloud-identity" .Values.cloudIdentity }}
{{- if $isOn }}
{{- $pod := ($.Files.Get (printf "%s/deployment.yaml" $option) | fromYaml).spec.template.spec }}
{{- $volumes = concat $volumes $pod.volumes }}
{{- $mounts = concat $mounts (first $pod.containers).volumeMounts }}
{{- $env = concat $env (first $pod.containers).env }}
{{- end }}
{{- end }}
{{- $image := include "route-acme.image" . }}
{{- $upgradesLatest := and .Release.IsUpgrade (hasSuffix ":latest" $image) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "route-acme.metadata" (dict "root" $ "namespace" .Release.Namespace) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app: openshift-acme
  template:
    metadata:
      labels:
        {{- merge (include "route-acme.labels" . | fromYaml) (.Values.podLabels | default dict) (.Values.commonLabels | default dict) | toYaml | nindent 8 }}
      {{- $annotations := deepCopy .Values.podAnnotations }}
      {{- /* The tag alone would not change the pods, so an upgrade would keep the old image running. */}}
      {{- if $upgradesLatest }}
      {{- $_ := set $annotations "acme.openshift.io/release-revision" (toString .Release.Revision) }}
      {{- end }}
      {{- with $annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      serviceAccountName: openshift-acme
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            {{- include "route-acme.labels" . | nindent 12 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
      {{- range . }}
      - name: {{ . | quote }}
      {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with $volumes }}
      volumes: {{ toJson . }}
      {{- end }}
      containers:
      - name: openshift-acme
        image: {{ $image | quote }}
        {{- /* The API server sets this by the first tag, and keeps it when the tag changes. */}}
        {{- with .Values.image.pullPolicy | default (ternary "Always" "" $upgradesLatest) }}
        imagePullPolicy: {{ . }}
        {{- end }}
        args:
        - run
        {{- if ne .Values.layout "cluster-wide" }}
        - --namespace=$(POD_NAMESPACE)
        {{- end }}
        {{- range without .Values.namespaces .Release.Namespace }}
        - --namespace={{ . }}
        {{- end }}
        {{- range .Values.args }}
        - {{ . | quote }}
        {{- end }}
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: CURRENT_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        {{- range $name, $isOn := dict "INGRESS" .Values.ingress "GATEWAY" .Values.gateway "CLUSTER_CERTIFICATES" .Values.clusterCertificates "USE_DEFAULT_CERTIFICATE" .Values.useDefaultCertificate "SHARED_ISSUERS_ONLY" .Values.sharedIssuersOnly }}
        {{- if $isOn }}
        - {name: ROUTE_ACME_{{ $name }}, value: "true"}
        {{- end }}
        {{- end }}
        {{- with .Values.maxNewCertificatesPerNamespace }}
        - {name: ROUTE_ACME_MAX_NEW_CERTIFICATES_PER_NAMESPACE, value: {{ int . | quote }}}
        {{- end }}
        {{- if $bundle }}
        - {name: ROUTE_ACME_TRUST_BUNDLE, value: /etc/route-acme/trust/ca-bundle.crt}
        {{- end }}
        {{- range $name, $value := dict "HTTPS_PROXY" .Values.proxy.https "HTTP_PROXY" .Values.proxy.http "NO_PROXY" .Values.proxy.noProxy }}
        {{- if $value }}
        - {name: {{ $name }}, value: {{ $value | quote }}}
        {{- end }}
        {{- end }}
        {{- range concat $env .Values.env }}
        - {{ toJson . }}
        {{- end }}
        ports:
        - {name: http, containerPort: 8080}
        - {name: metrics, containerPort: 9090}
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 5
          timeoutSeconds: 3
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          periodSeconds: 20
          timeoutSeconds: 5
        resources: {{ toJson .Values.resources }}
        {{- with $mounts }}
        volumeMounts: {{ toJson . }}
        {{- end }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
