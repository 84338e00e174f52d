apiVersion: v1
kind: Service
metadata:
  creationTimestamp: 2026-12-26T12:36:31Z
  labels:
    acme.openshift.io/install: route-acme
    acme.openshift.io/temporary: 'true'
  name: exposer-tr9pntol8er3bj5p3m5u
  namespace: shop
  resourceVersion: '329'
  uid: 23832f7a-c5fd-43fa-8ab0-54e9ebd63d57
spec:
  clusterIP: 172.30.177.190
  clusterIPs:
  - 172.30.177.190
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 80
    protocol: TCP
    targetPort: 8080
  sessionAffinity: None
  type: ClusterIP
status:
  loadBalancer: {}
