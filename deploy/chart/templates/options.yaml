{{- /* The objects of these options are the files that the kustomize components use. */}}
{{- if (.Values.crds).install }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $object := $.Files.Get $path | fromYaml }}
{{- /* Deleting a CRD would delete every issuer and AcmeCertificate with it. */}}
{{- $_ := set $object.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{ include "route-acme.object" (list $ $object) }}
{{- end }}
{{- end }}

{{- if .Values.console }}
{{- range list "dashboard" "samples" "quickstart" }}
{{- range $.Files.Get (printf "console/%s.yaml" .) | splitList "\n---\n" }}
{{ include "route-acme.object" (list $ (fromYaml (print . "\n"))) }}
{{- end }}
{{- end }}
{{- end }}

{{- if .Values.secureMetrics }}
{{- range .Files.Get "secure-metrics/rights.yaml" | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- if hasPrefix "Cluster" $object.kind }}
{{- range list $object.metadata ($object.roleRef | default dict) }}
{{- $_ := set . "name" (.name | default "" | replace "openshift-acme" $.Values.clusterRoleName) }}
{{- end }}
{{- else }}
{{- $_ := set $object.metadata "namespace" $.Release.Namespace }}
{{- end }}
{{- range $object.subjects }}
{{- $_ := set . "namespace" $.Release.Namespace }}
{{- end }}
{{ include "route-acme.object" (list $ $object) }}
{{- end }}
{{- end }}
