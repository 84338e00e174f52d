# A new install for the whole cluster, with Let's Encrypt.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: route-acme
resources:
- ../../cluster-wide
- ../../issuers/letsencrypt-live
images:
# The image that deploy/build.yaml makes in this namespace. Change it if you pushed yours elsewhere.
- name: route-acme
  newName: image-registry.openshift-image-registry.svc:5000/route-acme/route-acme
  newTag: latest
