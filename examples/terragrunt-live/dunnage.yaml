kind: ZarfPackageConfig
metadata:
  name: terragrunt-live
  version: 1.0.0
  description: A Terragrunt tree as platform teams keep one, and a chart that uses its output

engine:
  name: opentofu
  conda: opentofu=1.11.5
providerMirrors: [conda-forge]

variables:
  - name: REPLICAS
    default: "2"

components:
  - name: infra
    description: Every unit of the project shop
    required: true
    layer: infra
    inputs:
      replicas: ${{ vars.REPLICAS }}      # reaches the units whose module declares it
    terragrunt:
      source: ./live/acme/north/shop      # the files above it come along
      binary: {conda: terragrunt=1.0.6}
      passEnv: [INVENTORY_DIR]            # root.hcl requires it

  - name: site
    description: Tells the application where its database is
    required: true
    layer: app
    inputs:
      DATABASE: ${{ outputs.infra.data.database.address }}    # component, unit's path, output
    charts:
      - name: site
        version: 1.0.0
        namespace: terragrunt-live
        localPath: chart
        valuesFiles: [values.yaml]
