# For `ccoctl aws`. Change secretRef.namespace if the controller runs elsewhere.
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata:
  name: route-acme
  namespace: openshift-cloud-credential-operator
spec:
  secretRef: {name: openshift-acme-cloud-credentials, namespace: route-acme}
  serviceAccountNames: [openshift-acme]
  providerSpec:
    apiVersion: cloudcredential.openshift.io/v1
    kind: AWSProviderSpec
    statementEntries:
    - effect: Allow
      action: ["route53:ListHostedZonesByName", "route53:GetHostedZone", "route53:ListResourceRecordSets", "route53:GetChange"]
      resource: "*"
    - effect: Allow
      action: ["route53:ChangeResourceRecordSets"]
      resource: "*"
      policyCondition:
        "ForAllValues:StringEquals":
          "route53:ChangeResourceRecordSetsRecordTypes": [TXT]
