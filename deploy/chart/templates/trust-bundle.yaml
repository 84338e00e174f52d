{{- if .Values.trustBundle.inject }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "route-acme.metadata" (dict "root" $ "name" "openshift-acme-trust-bundle" "namespace" .Release.Namespace) | nindent 2 }}
    config.openshift.io/inject-trusted-cabundle: "true"
{{- end }}
