apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "route-acme.metadata" (dict "root" $ "namespace" .Release.Namespace) | nindent 2 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "route-acme.metadata" (dict "root" $ "namespace" .Release.Namespace) | nindent 2 }}
rules:
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [get, create, patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
{{- if ne .Values.layout "cluster-wide" }}
{{ include "route-acme.servingRules" . }}
{{- end }}
{{- if eq .Values.layout "specific-namespaces" }}
- {apiGroups: [""], resources: [pods], verbs: [get]}
{{- end }}
{{- include "route-acme.optionalRules" . }}
---
{{ include "route-acme.binding" (dict "root" $ "kind" "Role" "namespace" .Release.Namespace "controller" .Release.Namespace) }}
