kind: ZarfPackageConfig
metadata:
  name: audit
  version: 3.0.0

variables:
  - name: NETWORKS
  - name: TOKEN
    sensitive: true

components:
  - name: settings
    required: true
    manifests:
      - name: settings
        namespace: audit
        files: [settings.yaml]
