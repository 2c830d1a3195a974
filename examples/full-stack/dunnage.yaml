kind: ZarfPackageConfig
metadata:
  name: full-stack
  version: 1.0.0
  description: A state bucket, a cluster, its registry and an application, from nothing

engine:
  name: opentofu
  conda: opentofu=1.11.5
providerMirrors: [conda-forge]

variables:
  - name: REGION
    description: The AWS region
    default: eu-north-1
  - name: CLUSTER_FOLDER
    description: Where the test cluster keeps its files. Keep it short, as it holds sockets
    default: /tmp/full-stack-cluster
  - name: GREETING
    description: What the site says
    default: Hello

components:
  - name: bucket
    description: The bucket for Terraform's state, its own included
    required: true
    layer: infra
    inputs:
      name: ${{ deployment.name }}
      region: ${{ vars.REGION }}
    terraform:
      source: ./bucket
      passEnv: [AWS_*]
      backend:
        type: s3
        config:
          bucket: ${{ outputs.bucket.name }}  # its own output: apply first, then move in
          key: bucket.tfstate
          region: ${{ vars.REGION }}
          use_lockfile: true

  - name: cluster
    description: A one-node cluster, with a registry inside
    required: true
    layer: infra
    inputs:
      folder: ${{ vars.CLUSTER_FOLDER }}
    terraform:
      source: ./cluster
      passEnv: [AWS_*, K8S_BIN]
      workspaceFiles:
        - {target: cluster.sh, source: ../../tests/bed/cluster.sh}
      backend:
        type: s3
        config:
          bucket: ${{ outputs.bucket.name }}
          key: cluster.tfstate
          region: ${{ vars.REGION }}
          use_lockfile: true
    providesCluster:  # all that follows goes here, whatever your kubeconfig says
      kubeconfig: ${{ outputs.cluster.kubeconfig }}
      init: true

  - name: tenancy
    description: The application's namespace, with default limits
    required: true
    layer: platform
    manifests:
      - name: limits
        namespace: site
        files: [tenancy.yaml]

  - name: site
    description: A web server that names the bucket
    required: true
    layer: app
    inputs:
      BUCKET: ${{ outputs.bucket.name }}  # ###ZARF_VAR_BUCKET### in values.yaml
    images: [docker.io/library/busybox:1.36]
    charts:
      - name: site
        version: 1.0.0
        namespace: site
        localPath: chart
        valuesFiles: [values.yaml]
