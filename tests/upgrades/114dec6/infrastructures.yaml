apiVersion: config.openshift.io/v1
kind: Infrastructure
metadata:
  creationTimestamp: '2027-01-02T11:58:05Z'
  generation: 1
  name: cluster
  resourceVersion: '315'
  uid: 142de815-270a-445f-9ad2-817182d43e13
spec: {}
status:
  apiServerInternalURI: https://internal.cluster.example.org:6443
  apiServerURL: https://api.cluster.example.org:26443
