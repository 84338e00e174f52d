{{- if .Values.monitoring.enabled }}
{{- $monitor := .Files.Get "monitoring/servicemonitor.yaml" | fromYaml }}
{{- if .Values.secureMetrics }}
{{- $secure := .Files.Get "secure-metrics/servicemonitor.yaml" | replace "$(METRICS_NAMESPACE)" .Release.Namespace }}
{{- $monitor = mergeOverwrite $monitor (fromYaml $secure) }}
{{- end }}

{{- $rules := .Files.Get "monitoring/prometheusrule.yaml" | fromYaml }}
{{- /* The console links only an absolute URL, so there is none while the manual's address is unknown. */}}
{{- with $source := .Values.monitoring.sourceURL | default (index .Chart.Annotations "acme.openshift.io/source") }}
{{- range $rules.spec.groups }}
{{- range .rules }}
{{- $_ := set .annotations "runbook_url" (printf "%s/%s" (trimSuffix "/" $source) .annotations.runbook) }}
{{- end }}
{{- end }}
{{- end }}

{{- range list $monitor $rules }}
{{- $_ := set .metadata "namespace" $.Release.Namespace }}
{{- $_ := set .metadata "labels" (merge .metadata.labels ($.Values.monitoring.labels | default dict)) }}
{{ include "route-acme.object" (list $ .) }}
{{- end }}
{{- end }}
