apiVersion: v1
kind: Service
metadata:
  {{- include "route-acme.metadata" (dict "root" $ "namespace" .Release.Namespace) | nindent 2 }}
spec:
  selector:
    {{- include "route-acme.labels" . | nindent 4 }}
  ports:
  - {name: http, port: 8080, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "route-acme.metadata" (dict "root" $ "labels" (dict "app.kubernetes.io/component" "metrics") "name" "openshift-acme-metrics" "namespace" .Release.Namespace) | nindent 2 }}
  {{- if .Values.secureMetrics }}
  annotations: {{ (.Files.Get "secure-metrics/service.yaml" | fromYaml).metadata.annotations | toJson }}
  {{- end }}
spec:
  selector:
    {{- include "route-acme.labels" . | nindent 4 }}
  ports:
  - {name: metrics, port: 9090, targetPort: metrics}
