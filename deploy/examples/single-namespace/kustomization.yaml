# A new install for one project, with Let's Encrypt. Put your project's name for both `shop`s.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop
resources:
- ../../single-namespace
- ../../issuers/letsencrypt-live
images:
# The image that deploy/build.yaml makes in this namespace. Change it if you pushed yours elsewhere.
- name: route-acme
  newName: image-registry.openshift-image-registry.svc:5000/shop/route-acme
  newTag: latest
