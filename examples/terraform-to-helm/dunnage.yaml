kind: ZarfPackageConfig
metadata:
  name: terraform-to-helm
  version: 1.0.0
  description: Terraform outputs that feed a chart and a nested Zarf package

engine:
  name: opentofu
  conda: opentofu=1.11.5
providerMirrors: [conda-forge]

variables:
  - name: ZONES
    description: How many zones to lay out
    default: "2"

components:
  - name: network
    description: Works out the subnets, and makes up a password
    required: true
    layer: infra
    terraform:
      source: ./infra

  - name: shop
    description: A web server that shows the subnets to those who know the password
    required: true
    layer: app
    inputs:                                         # ###ZARF_VAR_…### in values.yaml
      SUBNETS: ${{ outputs.network.subnets }}       # a list arrives as JSON
      PASSWORD: ${{ outputs.network.password }}     # stays sensitive
    images: [docker.io/library/busybox:1.36]
    charts:
      - name: shop
        version: 1.0.0
        namespace: shop
        localPath: chart
        valuesFiles: [values.yaml]

  - name: audit
    description: A plain Zarf package, which knows nothing of Terraform
    required: true
    needs: [network]
    inputs:
      NETWORKS: ${{ outputs.network.subnets }}
      TOKEN: ${{ outputs.network.password }}
    package:
      source: ./audit                               # or an archive that Zarf built
