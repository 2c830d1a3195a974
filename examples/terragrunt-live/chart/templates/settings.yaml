apiVersion: v1
kind: ConfigMap
metadata:
  name: site
data:
  database: {{ .Values.database | quote }}
