{{- range $name, $issuer := .Values.issuers }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict "managed-by" "openshift-acme" "type" "CertIssuer") ($.Values.commonLabels | default dict) | toYaml | nindent 4 }}
  annotations:
    acme.openshift.io/priority: {{ $issuer.priority | default 0 | int64 | quote }}
data:
  cert-issuer.types.acme.openshift.io: |
    type: ACME
    {{- with $issuer.accountSecretName }}
    secretName: {{ . | quote }}
    {{- end }}
    acmeCertIssuer:
      {{- omit $issuer "priority" "accountSecretName" "contacts" | toYaml | nindent 6 }}
      {{- with $issuer.contacts }}
      account:
        contacts: {{ toJson . }}
      {{- end }}
{{- end }}
