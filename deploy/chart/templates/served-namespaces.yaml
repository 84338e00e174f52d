{{- if and .Values.namespaces (ne .Values.layout "specific-namespaces") }}
{{- fail "namespaces is only for layout=specific-namespaces: set that, or leave namespaces empty" }}
{{- end }}
{{- range $namespace := without .Values.namespaces .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "route-acme.metadata" (dict "root" $ "namespace" $namespace) | nindent 2 }}
rules:
{{ include "route-acme.servingRules" $ }}
- {apiGroups: [apps], resources: [replicasets], verbs: [get, create]}
- {apiGroups: [""], resources: [limitranges, pods], verbs: [list]}
{{- include "route-acme.optionalRules" $ }}
---
{{ include "route-acme.binding" (dict "root" $ "kind" "Role" "namespace" $namespace "controller" $.Release.Namespace) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "route-acme.metadata" (dict "root" $ "name" "openshift-acme-responder" "namespace" $namespace) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      acme.openshift.io/temporary: "true"
    matchExpressions:
    - {key: acme.openshift.io/install, operator: Exists}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 8080}]
{{- end }}
