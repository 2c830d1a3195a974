{{- $page := printf "%s from %s\n" .Values.greeting .Values.bucket -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: site
data:
  index.html: {{ quote $page }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: site
spec:
  selector:
    matchLabels: {app: site}
  template:
    metadata:
      labels: {app: site}
      annotations:
        checksum/page: {{ sha256sum $page }}  # another page starts a new pod
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: {{ .Values.image }}
          command: [httpd, -f, -p, "8080", -h, /site]
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 1
          volumeMounts:
            - {name: site, mountPath: /site}
      volumes:
        - {name: site, configMap: {name: site}}
---
apiVersion: v1
kind: Service
metadata:
  name: site
  labels:
    zarf.dev/connect-name: site
spec:
  type: NodePort
  selector: {app: site}
  ports:
    - {port: 8080, nodePort: 30080}
