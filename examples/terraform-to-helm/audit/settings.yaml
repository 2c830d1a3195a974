apiVersion: v1
kind: Secret
metadata:
  name: audit
stringData:
  networks: '###ZARF_VAR_NETWORKS###'
  token: "###ZARF_VAR_TOKEN###"
