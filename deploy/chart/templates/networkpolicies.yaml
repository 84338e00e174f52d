apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "route-acme.metadata" (dict "root" $ "namespace" .Release.Namespace) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "route-acme.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 8080}]
  - ports: [{port: 9090}]
    from:
    - namespaceSelector:
        matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson .Values.monitoring.namespaces }}}
{{- if .Values.egressPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "route-acme.metadata" (dict "root" $ "name" "openshift-acme-egress" "namespace" .Release.Namespace) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "route-acme.labels" . | nindent 6 }}
  policyTypes: [Egress]
  egress:
  - ports:
    {{- range list 53 5353 }}
    - {port: {{ . }}, protocol: UDP}
    - {port: {{ . }}, protocol: TCP}
    {{- end }}
    {{- range list 80 443 6443 3128 8080 }}
    - {port: {{ . }}, protocol: TCP}
    {{- end }}
{{- end }}
