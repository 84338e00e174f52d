# The Secret has the keys of one cloud. A solver reads only its own cloud's variables.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: openshift-acme
spec:
  template:
    spec:
      containers:
      - name: openshift-acme
        env:
        - {name: AWS_SHARED_CREDENTIALS_FILE, value: /etc/route-acme/cloud/credentials}
        - {name: GOOGLE_APPLICATION_CREDENTIALS, value: /etc/route-acme/cloud/service_account.json}
        - {name: AZURE_FEDERATED_TOKEN_FILE, value: /var/run/secrets/openshift/serviceaccount/token}
        - name: AZURE_CLIENT_ID
          valueFrom:
            secretKeyRef: {name: openshift-acme-cloud-credentials, key: azure_client_id, optional: true}
        - name: AZURE_TENANT_ID
          valueFrom:
            secretKeyRef: {name: openshift-acme-cloud-credentials, key: azure_tenant_id, optional: true}
        volumeMounts:
        - {name: cloud-credentials, mountPath: /etc/route-acme/cloud, readOnly: true}
        # The path that the cloud-credential-operator writes into the credentials.
        - {name: cloud-token, mountPath: /var/run/secrets/openshift/serviceaccount, readOnly: true}
      volumes:
      # Not optional: a pod that started before the Secret exists would never get Azure's variables.
      - name: cloud-credentials
        secret: {secretName: openshift-acme-cloud-credentials}
      - name: cloud-token
        projected:
          sources:
          - serviceAccountToken: {audience: openshift, expirationSeconds: 3600, path: token}
