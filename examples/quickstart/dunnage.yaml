kind: ZarfPackageConfig
metadata:
  name: quickstart
  version: 1.0.0
  description: A certificate, and a site that is configured with it

# The engine and the providers are fetched at `create`, and travel inside the archive.
engine:
  name: opentofu
  conda: opentofu=1.11.5
providerMirrors: [conda-forge]

variables:
  - name: DOMAIN
    description: The domain that the site's name ends in
    default: example.test

components:
  - name: identity
    description: Makes up a host name, and issues a certificate for it
    required: true
    layer: infra
    inputs:
      domain: ${{ vars.DOMAIN }}
    terraform:
      source: ./identity

  - name: site
    description: Writes the site's configuration and key
    required: true
    layer: app
    inputs:
      hosts: ${{ outputs.identity.hosts }}              # stays a list
      certificate: ${{ outputs.identity.certificate }}
      private_key: ${{ outputs.identity.private_key }}  # stays sensitive
    terraform:
      source: ./site
