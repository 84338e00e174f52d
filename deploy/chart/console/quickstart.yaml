apiVersion: console.openshift.io/v1
kind: ConsoleQuickStart
metadata:
  name: openshift-acme-first-certificate
  labels:
    app: openshift-acme
    app.kubernetes.io/name: route-acme
spec:
  displayName: Get a trusted certificate for a Route
  description: Add one annotation, and route-acme gets the certificate and renews it.
  durationMinutes: 5
  tags: [tls, certificate, acme]
  prerequisites:
  - A Route whose host the CA can reach on port 80.
  accessReviewResources:
  - {group: route.openshift.io, resource: routes, verb: patch}
  introduction: >-
    route-acme orders certificates from an ACME CA, such as Let's Encrypt. It proves to the CA that the host is yours,
    writes the certificate into the Route, and renews it in time.
  tasks:
  - title: Ask for a certificate
    description: |-
      1. Go to **Networking** > **Routes**, and open your Route.
      2. In the **Actions** menu, choose **Edit annotations**.
      3. Add the key `kubernetes.io/tls-acme`{{copy}} with the value `true`, and save.
    review:
      instructions: Open the Route's **YAML** tab. Has the annotation `acme.openshift.io/status` appeared?
      failedTaskHelp: Check the spelling. If it is right, ask your admin whether route-acme serves this project.
  - title: Check the certificate
    description: |-
      1. In the **YAML** tab, wait until `acme.openshift.io/status` says `state: Ready`. That usually takes seconds.
      2. In the **Details** tab, open the Route's **Location**.
    review:
      instructions: Does the page open over HTTPS with no warning?
      failedTaskHelp: >-
        The `message` in the status says what stands in the way and what to do. Once you have fixed that, the
        certificate arrives by itself.
  conclusion: The certificate is renewed from now on. If anything stands in the way, the Route gets a warning event.
