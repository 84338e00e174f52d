# Builds the image on the cluster: oc start-build route-acme --from-repo=. --follow --wait
apiVersion: image.openshift.io/v1
kind: ImageStream
metadata:
  name: route-acme
---
apiVersion: build.openshift.io/v1
kind: BuildConfig
metadata:
  name: route-acme
spec:
  source:
    type: Binary
    binary: {}
  strategy:
    type: Docker
    dockerStrategy:
      dockerfilePath: Containerfile
  output:
    to: {kind: ImageStreamTag, name: "route-acme:latest"}
  # Without these, the project's default limits apply. docs/dev/benchmarks.md has the measurements.
  # Cargo runs as many jobs as the CPU limit allows, so that limit also bounds the memory.
  resources:
    requests: {cpu: "1", memory: 2560Mi}
    limits: {cpu: "2", memory: 3Gi}
