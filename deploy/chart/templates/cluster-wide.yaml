{{- if eq .Values.layout "cluster-wide" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "route-acme.metadata" (dict "root" $ "name" .Values.clusterRoleName) | nindent 2 }}
rules:
{{ include "route-acme.servingRules" . }}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, create, update]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices/restricted], verbs: [create]}
- {apiGroups: [acme.openshift.io], resources: [acmeissuers, clusteracmeissuers], verbs: [list, watch]}
- {apiGroups: [acme.openshift.io], resources: [acmecertificates], verbs: [get, list, watch]}
- {apiGroups: [acme.openshift.io], resources: [acmeissuers/status, clusteracmeissuers/status, acmecertificates/status], verbs: [patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [route-acme], verbs: [get]}
- {apiGroups: [operator.openshift.io], resources: [ingresscontrollers], verbs: [list, watch]}
{{- include "route-acme.optionalRules" . }}
{{- if .Values.ingress }}
- {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list, watch]}
{{- end }}
{{- if .Values.clusterCertificates }}
- {apiGroups: [operator.openshift.io], resources: [ingresscontrollers], verbs: [get, list, watch, patch]}
- {apiGroups: [config.openshift.io], resources: [apiservers, ingresses], verbs: [get, list, watch, patch]}
- {apiGroups: [config.openshift.io], resources: [infrastructures], verbs: [list, watch]}
{{- end }}
---
{{ include "route-acme.binding" (dict "root" $ "kind" "ClusterRole" "name" .Values.clusterRoleName "controller" .Release.Namespace) }}
{{- else if .Values.clusterCertificates }}
{{- fail "clusterCertificates needs the layout cluster-wide" }}
{{- end }}
