"""The verbs on a package: `new`, `lint`, `create`, `inspect`, `sign`, `publish`, `sbom`, `kit`."""
