apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "route-acme.metadata" (dict "root" $ "namespace" .Release.Namespace) | nindent 2 }}
spec:
  maxUnavailable: 1
  {{- if semverCompare ">=1.27-0" .Capabilities.KubeVersion.Version }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels:
      {{- include "route-acme.labels" . | nindent 6 }}
