kind: ZarfPackageConfig
metadata:
  name: greeter
  version: 1.0.0
  description: Terraform and a chart, for the controller to keep

engine:
  name: opentofu
  conda: opentofu=1.11.5
providerMirrors: [conda-forge]

variables:
  - name: GREETING                # goes into the Package
    default: hello
  - name: API_KEY                 # goes into a Secret beside it
    sensitive: true

components:
  - name: identity
    required: true
    layer: infra
    terraform:
      source: ./infra

  - name: web
    default: true
    layer: app
    inputs:
      SITE: ${{ outputs.identity.site }}
    images: [docker.io/library/busybox:1.36]
    charts:
      - name: greeter
        version: 1.0.0
        namespace: greeting
        localPath: chart
        valuesFiles: [values.yaml]
