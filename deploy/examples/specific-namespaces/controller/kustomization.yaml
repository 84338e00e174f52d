apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: route-acme
resources:
- ../../../specific-namespaces
- ../../../issuers/letsencrypt-live
images:
# The image that deploy/build.yaml makes in this namespace. Change it if you pushed yours elsewhere.
- name: route-acme
  newName: image-registry.openshift-image-registry.svc:5000/route-acme/route-acme
  newTag: latest
patches:
- target: {kind: Deployment, name: openshift-acme}
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --namespace=shop
