kind: ZarfPackageConfig
metadata:
  name: aws-platform
  version: 1.0.0
  description: A private network, a bucket, and a role for the workers that use both

engine:
  name: opentofu
  conda: opentofu=1.11.5
providerMirrors: [conda-forge]

variables:
  - name: REGION
    description: The AWS region
    default: eu-north-1

components:
  - name: network
    description: A VPC with one private subnet in each of two zones
    required: true
    layer: infra
    inputs:
      name: ${{ deployment.name }}
      region: ${{ vars.REGION }}
      zones: [a, b]
    terraform:
      source: ./network
      passEnv: [AWS_*]  # without this, the engine sees none of your AWS settings

  - name: bucket
    description: A private, versioned bucket
    required: true
    layer: infra
    needs: []  # runs beside the network
    inputs:
      name: ${{ deployment.name }}
      region: ${{ vars.REGION }}
    terraform:
      source: ./bucket
      passEnv: [AWS_*]

  - name: iam
    description: A role that may use the bucket, and attach to the subnets
    required: true
    layer: platform
    needs: [network, bucket]
    inputs:
      name: ${{ deployment.name }}
      region: ${{ vars.REGION }}
      bucket_arn: ${{ outputs.bucket.arn }}
      subnet_arns: ${{ outputs.network.subnet_arns }}  # stays a list
    terraform:
      source: ./iam
      passEnv: [AWS_*]
