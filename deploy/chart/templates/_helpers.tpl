{{/* Object names are fixed, as in the kustomize layouts: a namespace holds one install. */}}
{{- define "route-acme.labels" -}}
app: openshift-acme
app.kubernetes.io/name: route-acme
{{- end }}

{{- define "route-acme.metadata" -}}
name: {{ .name | default "openshift-acme" }}
{{- with .namespace }}
namespace: {{ . | quote }}
{{- end }}
labels:
  {{- merge (include "route-acme.labels" . | fromYaml) (.labels | default dict) (.root.Values.commonLabels | default dict) | toYaml | nindent 2 }}
{{- end }}

{{/* An object that was read from one of the chart's files, as a document. Takes the root and the object. */}}
{{- define "route-acme.object" -}}
{{- $object := last . }}
{{- with merge ($object.metadata.labels | default dict) ((first .).Values.commonLabels | default dict) }}
{{- $_ := set $object.metadata "labels" . }}
{{- end -}}
---
{{ toYaml $object }}
{{- end }}

{{/*
A released chart names its image in an annotation, and not in the values. So a tag that a user sets is never overruled by
the release's digest, and an upgrade that reuses the values still gets the new image.
*/}}
{{- define "route-acme.image" -}}
{{- $released := index .Chart.Annotations "acme.openshift.io/image" | default "" | split "@" }}
{{- $built := printf "image-registry.openshift-image-registry.svc:5000/%s/route-acme" .Release.Namespace }}
{{- .Values.image.repository | default $released._0 | default $built }}
{{- if .Values.image.digest }}@{{ .Values.image.digest }}
{{- else if .Values.image.tag }}:{{ .Values.image.tag }}
{{- else if $released._1 }}@{{ $released._1 }}
{{- else }}:latest
{{- end }}
{{- end }}

{{- define "route-acme.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  {{- include "route-acme.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name | default "openshift-acme" }}
subjects:
- kind: ServiceAccount
  name: openshift-acme
  namespace: {{ .controller | quote }}
{{- end }}

{{/* The rights needed wherever Routes are served. The kustomize layouts say what each is for. */}}
{{- define "route-acme.servingRules" -}}
- {apiGroups: [route.openshift.io], resources: [routes], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [route.openshift.io], resources: [routes/custom-host], verbs: [create]}
- {apiGroups: [""], resources: [events], verbs: [get, create, patch]}
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch]}
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
- {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, update, delete]}
- {apiGroups: [""], resources: [namespaces], verbs: [get{{ if eq .Values.layout "cluster-wide" }}, list, watch{{ end }}]}
{{- end }}

{{- define "route-acme.optionalRules" -}}
{{- if .Values.ingress }}
- {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch, create, patch, delete]}
{{- end }}
{{- if .Values.gateway }}
- {apiGroups: [gateway.networking.k8s.io], resources: [gateways], verbs: [get, list, watch, patch]}
- {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [get, list, watch, create, delete]}
- {apiGroups: [gateway.networking.k8s.io], resources: [referencegrants], verbs: [list, watch]}
{{- end }}
{{- if .Values.secretDelivery }}
- {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [create, list, watch]}
- {apiGroups: [""], resources: [secrets], verbs: [delete]}
{{- end }}
{{- if .Values.issuerCRDs }}
- {apiGroups: [acme.openshift.io], resources: [acmeissuers], verbs: [list, watch]}
- {apiGroups: [acme.openshift.io], resources: [acmeissuers/status, acmecertificates/status], verbs: [patch]}
- {apiGroups: [acme.openshift.io], resources: [acmecertificates], verbs: [get, list, watch]}
{{- end }}
{{- end }}
