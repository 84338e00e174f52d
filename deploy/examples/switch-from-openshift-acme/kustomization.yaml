# Applies over a running openshift-acme. Run `route-acme plan -A` first: see docs/start/from-openshift-acme.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The namespace that openshift-acme runs in.
namespace: acme-controller
resources:
# The layout that it was installed from: cluster-wide, single-namespace or specific-namespaces.
- ../../cluster-wide
# Its issuers stay as they are. If a GitOps tool prunes, list their files here too.
images:
# The image that deploy/build.yaml makes in this namespace. Change it if you pushed yours elsewhere.
- name: route-acme
  newName: image-registry.openshift-image-registry.svc:5000/acme-controller/route-acme
  newTag: latest
patches:
# One entry for each argument that you gave it, such as --namespace. All keep their meaning.
- target: {kind: Deployment, name: openshift-acme}
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --loglevel=4
