# Written by `make generate`. Edit its source, which tests/generated.rs names.
apiVersion: v1
data:
  route-acme.json: |
    {
      "panels": [
        {
          "format": "short",
          "id": 1,
          "span": 3,
          "targets": [
            {
              "expr": "sum(route_acme_leader{namespace=\"$install\"})",
              "instant": true,
              "refId": "A"
            }
          ],
          "title": "Leaders",
          "type": "singlestat"
        },
        {
          "format": "short",
          "id": 2,
          "span": 3,
          "targets": [
            {
              "expr": "sum(route_acme_certificate_ready{namespace=\"$install\"})",
              "instant": true,
              "refId": "A"
            }
          ],
          "title": "Hosts with a certificate",
          "type": "singlestat"
        },
        {
          "format": "short",
          "id": 3,
          "span": 3,
          "targets": [
            {
              "expr": "sum(1 - route_acme_certificate_ready{namespace=\"$install\"})",
              "instant": true,
              "refId": "A"
            }
          ],
          "title": "Hosts without one",
          "type": "singlestat"
        },
        {
          "format": "short",
          "id": 4,
          "span": 3,
          "targets": [
            {
              "expr": "sum(1 - route_acme_issuer_ready{namespace=\"$install\"})",
              "instant": true,
              "refId": "A"
            }
          ],
          "title": "Issuers not ready",
          "type": "singlestat"
        },
        {
          "id": 5,
          "span": 6,
          "styles": [
            {
              "alias": "namespace",
              "pattern": "exported_namespace",
              "type": "string"
            },
            {
              "alias": "host",
              "pattern": "host",
              "type": "string"
            },
            {
              "alias": "in",
              "pattern": "Value",
              "type": "number",
              "unit": "s"
            }
          ],
          "targets": [
            {
              "expr": "bottomk(10, max by (exported_namespace, host) (route_acme_certificate_expiry_timestamp_seconds{namespace=\"$install\"}) - time())",
              "instant": true,
              "legendFormat": "{{exported_namespace}}/{{host}}",
              "refId": "A"
            }
          ],
          "title": "Next to expire",
          "type": "table"
        },
        {
          "id": 6,
          "span": 6,
          "styles": [
            {
              "alias": "namespace",
              "pattern": "exported_namespace",
              "type": "string"
            },
            {
              "alias": "host",
              "pattern": "host",
              "type": "string"
            },
            {
              "alias": "in",
              "pattern": "Value",
              "type": "number",
              "unit": "s"
            }
          ],
          "targets": [
            {
              "expr": "bottomk(10, max by (exported_namespace, host) (route_acme_certificate_renewal_timestamp_seconds{namespace=\"$install\"}) - time())",
              "instant": true,
              "legendFormat": "{{exported_namespace}}/{{host}}",
              "refId": "A"
            }
          ],
          "title": "Next to renew (negative is overdue)",
          "type": "table"
        },
        {
          "id": 7,
          "legend": {
            "show": true
          },
          "span": 6,
          "targets": [
            {
              "expr": "sum by (issuer, result) (increase(route_acme_orders_total{namespace=\"$install\"}[1h]))",
              "legendFormat": "{{issuer}} {{result}}",
              "refId": "A"
            }
          ],
          "title": "Orders in the last hour",
          "type": "graph",
          "yaxes": [
            {
              "format": "short"
            }
          ]
        },
        {
          "id": 8,
          "legend": {
            "show": true
          },
          "span": 6,
          "targets": [
            {
              "expr": "histogram_quantile(0.5, sum by (le) (rate(route_acme_issuance_duration_seconds_bucket{namespace=\"$install\"}[1d])))",
              "legendFormat": "median",
              "refId": "A"
            },
            {
              "expr": "histogram_quantile(0.95, sum by (le) (rate(route_acme_issuance_duration_seconds_bucket{namespace=\"$install\"}[1d])))",
              "legendFormat": "95th percentile",
              "refId": "B"
            }
          ],
          "title": "Time to a certificate, over the last day",
          "type": "graph",
          "yaxes": [
            {
              "format": "s"
            }
          ]
        },
        {
          "id": 9,
          "legend": {
            "show": true
          },
          "span": 6,
          "targets": [
            {
              "expr": "sum by (issuer, result) (rate(route_acme_acme_requests_total{namespace=\"$install\"}[5m]))",
              "legendFormat": "{{issuer}} {{result}}",
              "refId": "A"
            }
          ],
          "title": "Requests to CAs",
          "type": "graph",
          "yaxes": [
            {
              "format": "reqps"
            }
          ]
        },
        {
          "id": 10,
          "legend": {
            "show": true
          },
          "span": 6,
          "targets": [
            {
              "expr": "sum by (result) (rate(route_acme_self_checks_total{namespace=\"$install\"}[5m]))",
              "legendFormat": "{{result}}",
              "refId": "A"
            }
          ],
          "title": "Self checks",
          "type": "graph",
          "yaxes": [
            {
              "format": "ops"
            }
          ]
        },
        {
          "id": 11,
          "legend": {
            "show": true
          },
          "span": 6,
          "targets": [
            {
              "expr": "max(route_acme_exposers{namespace=\"$install\"})",
              "legendFormat": "exposers",
              "refId": "A"
            },
            {
              "expr": "max(route_acme_queue_depth{namespace=\"$install\"})",
              "legendFormat": "queued",
              "refId": "B"
            }
          ],
          "title": "Work in hand",
          "type": "graph",
          "yaxes": [
            {
              "format": "short"
            }
          ]
        },
        {
          "id": 12,
          "legend": {
            "show": true
          },
          "span": 6,
          "targets": [
            {
              "expr": "clamp_min(max by (issuer) (route_acme_issuer_held_until_timestamp_seconds{namespace=\"$install\"}) - time(), 0)",
              "legendFormat": "{{issuer}}",
              "refId": "A"
            }
          ],
          "title": "Wait imposed by a rate limit",
          "type": "graph",
          "yaxes": [
            {
              "format": "s"
            }
          ]
        },
        {
          "id": 13,
          "legend": {
            "show": true
          },
          "span": 12,
          "targets": [
            {
              "expr": "sum(route_acme_certificate_served{namespace=\"$install\"})",
              "legendFormat": "served",
              "refId": "A"
            },
            {
              "expr": "sum(1 - route_acme_certificate_served{namespace=\"$install\"})",
              "legendFormat": "not served",
              "refId": "B"
            }
          ],
          "title": "Hosts by the served check's result",
          "type": "graph",
          "yaxes": [
            {
              "format": "short"
            }
          ]
        }
      ],
      "templating": {
        "list": [
          {
            "hide": 0,
            "name": "install",
            "query": "label_values(route_acme_leader, namespace)",
            "type": "query"
          }
        ]
      },
      "title": "route-acme"
    }
kind: ConfigMap
metadata:
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
    console.openshift.io/dashboard: 'true'
  name: openshift-acme-dashboard
  namespace: openshift-config-managed
