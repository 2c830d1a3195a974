apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter
data:
  index.html: {{ printf "%s from %s" .Values.greeting .Values.site | quote }}
---
apiVersion: v1
kind: Secret
metadata:
  name: greeter
data:
  api-key: {{ .Values.apiKey | b64enc | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
spec:
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: docker.io/library/busybox:1.36
          command: [httpd, -f, -p, "8080", -h, /site]
          volumeMounts:
            - {name: site, mountPath: /site}
      volumes:
        - name: site
          configMap: {name: greeter}
