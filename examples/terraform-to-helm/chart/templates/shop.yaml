apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  index.html: {{ join " " .Values.subnets | quote }}
---
apiVersion: v1
kind: Secret
metadata:
  name: shop
stringData:
  httpd.conf: {{ printf "/:shop:%s" .Values.password | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
      annotations:
        # A change of either starts a new pod.
        checksum/settings: {{ list .Values.subnets .Values.password | toJson | sha256sum }}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: {{ .Values.image }}
          command: [httpd, -f, -p, "8080", -h, /site, -c, /secret/httpd.conf]
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 1
          volumeMounts:
            - {name: site, mountPath: /site}
            - {name: secret, mountPath: /secret}
      volumes:
        - {name: site, configMap: {name: shop}}
        - {name: secret, secret: {secretName: shop}}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
  labels:
    zarf.dev/connect-name: shop
  annotations:
    zarf.dev/connect-description: The list of subnets
spec:
  selector: {app: shop}
  ports:
    - {port: 8080}
