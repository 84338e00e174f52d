apiVersion: v2
name: route-acme
description: Certificates from Let's Encrypt, or any ACME CA, for OpenShift
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [acme, openshift, tls, letsencrypt]
