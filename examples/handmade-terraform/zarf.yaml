# Terraform in a plain Zarf package, with none of dunnage's own keys.
kind: ZarfPackageConfig
metadata:
  name: handmade-terraform
  version: 1.0.0
  architecture: amd64

variables:
  - name: GREETING
    default: hello

components:
  - name: engine
    required: true
    files:
      - source: https://releases.hashicorp.com/terraform/1.15.5/terraform_1.15.5_linux_amd64.zip
        target: run/terraform.zip
      - source: https://releases.hashicorp.com/terraform-provider-local/2.9.0/terraform-provider-local_2.9.0_linux_amd64.zip
        # The engine reads a provider's zip where it lies, under this name.
        target: run/plugins/registry.terraform.io/hashicorp/local/terraform-provider-local_2.9.0_linux_amd64.zip
    actions:
      onDeploy:
        after:
          - cmd: ./zarf tools archiver decompress run/terraform.zip run/bin

  - name: site
    required: true
    files:
      - source: site
        target: run/site
    actions:
      onDeploy:
        defaults:
          dir: run/site
        after:
          - cmd: ../bin/terraform init -plugin-dir=../plugins
          - cmd: ../bin/terraform apply -auto-approve   # reads TF_VAR_greeting
      onRemove:
        defaults:
          dir: run/site
        before:
          - cmd: ../bin/terraform destroy -auto-approve
