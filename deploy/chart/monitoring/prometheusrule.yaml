# Prometheus puts the controller's namespace in `namespace`, and so a Route's in `exported_namespace`.
# Each rule drops the pod's labels, so that a change of leader does not restart its `for`.
# For the same reason, a rule about a host looks the object and its reason up for its description, and not for its labels.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: openshift-acme
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
spec:
  groups:
  - name: route-acme
    rules:
    # Time left says little by itself: a healthy 6-day certificate never has 14 days.
    - alert: RouteAcmeCertificateExpiring
      expr: |
        max by (namespace, exported_namespace, host) (route_acme_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        and
        max by (namespace, exported_namespace, host) (route_acme_certificate_renewal_timestamp_seconds) < time()
      for: 1h
      labels:
        severity: warning
      annotations:
        summary: A certificate is close to expiry and its renewal is overdue.
        description: |-
          {{ $labels.host }} is not renewed. {{ range printf "route_acme_object_problem{exported_namespace='%s',host='%s'}" $labels.exported_namespace $labels.host | query | sortByLabel "name" }}{{ .Labels.kind }} {{ .Labels.name }} has {{ .Labels.reason }}. {{ end }}Run `route-acme status -n {{ $labels.exported_namespace }} --problems`.
        runbook: docs/troubleshooting.md#expiring
    # A sixth of the time from the renewal to the expiry, so that a 6-day certificate gets 12 hours and not 3 days.
    - alert: RouteAcmeCertificateNearlyExpired
      expr: |
        max by (namespace, exported_namespace, host) (route_acme_certificate_expiry_timestamp_seconds) - time()
        <
        clamp_max(max by (namespace, exported_namespace, host) (
          route_acme_certificate_expiry_timestamp_seconds - route_acme_certificate_renewal_timestamp_seconds
        ) / 6, 3 * 86400)
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: A certificate has expired, or is about to.
        description: |-
          {{ $labels.host }} is not renewed. {{ range printf "route_acme_object_problem{exported_namespace='%s',host='%s'}" $labels.exported_namespace $labels.host | query | sortByLabel "name" }}{{ .Labels.kind }} {{ .Labels.name }} has {{ .Labels.reason }}. {{ end }}Run `route-acme status -n {{ $labels.exported_namespace }} --problems`.
        runbook: docs/troubleshooting.md#expiring
    - alert: RouteAcmeCertificateRevoked
      expr: max by (namespace, exported_namespace, kind, name, host, reason) (route_acme_object_problem{reason="CertificateRevoked"})
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: A revoked certificate is still served.
        description: "{{ $labels.kind }} {{ $labels.name }} holds a revoked certificate for {{ $labels.host }}. Run `route-acme explain` on it."
        runbook: docs/troubleshooting.md#certificaterevoked
    # The reasons that are left out have alerts of their own.
    - alert: RouteAcmeObjectProblem
      expr: max by (namespace, exported_namespace, kind, name, host, reason) (route_acme_object_problem{reason!~"CertificateRevoked|NotServed|Expiring"})
      for: 6h
      labels:
        severity: warning
      annotations:
        summary: Something keeps a certificate from being served or renewed.
        description: "{{ $labels.kind }} {{ $labels.name }} has {{ $labels.reason }} for {{ $labels.host }}. Run `route-acme explain` on it."
        runbook: docs/troubleshooting.md#warnings
    - alert: RouteAcmeCertificateMissing
      expr: |
        max by (namespace, exported_namespace, host) (route_acme_certificate_ready) == 0
        unless
        max by (namespace, exported_namespace, host) (route_acme_certificate_served) == 0
      for: 30m
      labels:
        severity: warning
      annotations:
        summary: A host was never issued a certificate, or has no valid one left.
        description: |-
          {{ $labels.host }} has no valid certificate. {{ range printf "route_acme_object_problem{exported_namespace='%s',host='%s'}" $labels.exported_namespace $labels.host | query | sortByLabel "name" }}{{ .Labels.kind }} {{ .Labels.name }} has {{ .Labels.reason }}. {{ end }}Run `route-acme status -n {{ $labels.exported_namespace }} --problems`.
        runbook: docs/troubleshooting.md#validationfailed
    - alert: RouteAcmeCertificateNotServed
      expr: max by (namespace, exported_namespace, host) (route_acme_certificate_served) == 0
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: Clients get another certificate than the one that the object holds.
        description: |-
          {{ $labels.host }} presents another certificate. {{ range printf "route_acme_object_problem{exported_namespace='%s',host='%s'}" $labels.exported_namespace $labels.host | query | sortByLabel "name" }}{{ .Labels.kind }} {{ .Labels.name }} has {{ .Labels.reason }}. {{ end }}Run `route-acme explain` on it.
        runbook: docs/troubleshooting.md#notserved
    - alert: RouteAcmeRateLimited
      expr: |
        max by (namespace, issuer) (route_acme_issuer_held_until_timestamp_seconds) > time()
        or
        sum by (namespace, issuer) (increase(route_acme_orders_total{result="rate_limited"}[1h])) > 0
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: The CA is rate limiting orders.
        description: "Orders through the issuer {{ $labels.issuer }} wait until the limit lifts."
        runbook: docs/troubleshooting.md#ratelimited
    - alert: RouteAcmeRateLimitNear
      expr: max by (namespace, issuer, limit, domain) (route_acme_rate_limit_used_ratio{limit=~"new_certificates|new_orders"}) >= 0.8
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: Four fifths of a rate limit of Let's Encrypt are used.
        description: "Run `route-acme limits` to see how much of {{ $labels.limit }} the issuer {{ $labels.issuer }} has left."
        runbook: docs/troubleshooting.md#ratelimited
    - alert: RouteAcmeIssuerNotReady
      expr: max by (namespace, issuer) (route_acme_issuer_ready) == 0
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: An issuer is broken, or its CA is down.
        description: "Nothing is issued or renewed through {{ $labels.issuer }}."
        runbook: docs/troubleshooting.md#invalidissuer
    - alert: RouteAcmeNoLeader
      expr: max by (namespace) (route_acme_leader) == 0 or absent(route_acme_leader)
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: No replica of route-acme is leading.
        description: Nothing is issued or renewed, and the other alerts cannot fire.
        runbook: docs/troubleshooting.md#no-leader
