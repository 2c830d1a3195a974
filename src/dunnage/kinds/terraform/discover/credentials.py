"""The variables of the shell that well-known providers, backends and programs read."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from dunnage.hcl.ast import Block

_AWS, _AZURE, _GOOGLE = ("AWS_*",), ("ARM_*",), ("GOOGLE_*", "CLOUDSDK_*")
_PROVIDERS = {
    **dict.fromkeys(("aws", "awscc"), _AWS),
    **dict.fromkeys(("azurerm", "azuread", "azapi", "azurestack"), _AZURE),
    **dict.fromkeys(("google", "google-beta"), _GOOGLE),
    **dict.fromkeys(("kubernetes", "kubectl", "helm"), ("KUBE_*",)),
    **{
        name: (f"{name.upper()}_*",)
        for name in (
            *("vault", "consul", "nomad", "vsphere", "oci", "github", "gitlab", "cloudflare"),
            *("digitalocean", "hcloud", "linode", "keycloak", "grafana", "okta", "tfe", "nsxt"),
        )
    },
    "openstack": ("OS_*",),
    "alicloud": ("ALICLOUD_*", "ALIBABA_CLOUD_*"),
    "datadog": ("DD_*",),
    "docker": ("DOCKER_*",),
    "libvirt": ("LIBVIRT_DEFAULT_URI",),
    "postgresql": ("PG*",),
    "proxmox": ("PM_*", "PROXMOX_*"),
    "rancher2": ("RANCHER_*",),
    "sops": ("SOPS_*",),
}
_BACKENDS = {
    **dict.fromkeys(("remote", "cloud"), ("TF_TOKEN_*", "TF_CLOUD_*")),
    "s3": _AWS,
    "azurerm": _AZURE,
    "gcs": _GOOGLE,
    "consul": ("CONSUL_*",),
    "http": ("TF_HTTP_*",),
    "kubernetes": ("KUBE_*",),
    "oci": ("OCI_*",),
    "oss": _PROVIDERS["alicloud"],
    "pg": ("PG*",),
}
_PROGRAMS = {
    **dict.fromkeys(("kubectl", "helm"), ("KUBECONFIG",)),
    "aws": _AWS,
    "az": ("AZURE_*",),
    "gcloud": ("CLOUDSDK_*",),
    "sops": ("SOPS_*",),
    "vault": ("VAULT_*",),
}
_OPENSTACK_TARGET = ("tenant_id", "tenant_name", "cloud", "auth_url")
_OPENSTACK_LOGIN = {
    "OS_AUTH_URL": ("auth_url", "cloud"),
    "OS_REGION_NAME": ("region", "cloud"),
    "OS_PROJECT_*": ("tenant_id", "tenant_name", "cloud"),
    "OS_USERNAME": ("user_name", "user_id", "cloud"),
    "OS_USER_DOMAIN_*": ("user_domain_name", "user_domain_id", "domain_name", "domain_id", "cloud"),
    "OS_PASSWORD": ("password",),
    "OS_APPLICATION_CREDENTIAL_*": ("password", "application_credential_secret", "cloud"),
    "OS_CACERT": ("cacert_file",),
}
"""Each with the settings of a provider block that make it needless."""


def needed_environment(
    providers: Iterable[str],
    backends: Iterable[str],
    programs: Iterable[str],
    blocks: Collection[Block],
) -> dict[str, str]:
    """Each pattern with what needs it. `blocks` are the provider blocks."""
    known: dict[str, tuple[str, ...]] = _PROVIDERS | _for_openstack(blocks)
    tables: list[tuple[Iterable[str], Mapping[str, tuple[str, ...]], str]] = [
        (providers, known, "the {} provider"),
        (backends, _BACKENDS, "the {} backend"),
        (programs, _PROGRAMS, "`{}`"),
    ]
    needed: dict[str, list[str]] = {}
    for names, table, wording in tables:
        for name in sorted(set(names)):
            for pattern in table.get(name, ()):
                needed.setdefault(pattern, []).append(wording.format(name))
    return {pattern: " and ".join(users) for pattern, users in needed.items()}


def _for_openstack(blocks: Collection[Block]) -> dict[str, tuple[str, ...]]:
    """`OS_*` would let in `OS_CLOUD`, which overrides the project that a block names."""
    settings = [block.attributes.keys() for block in blocks if block.labels[:1] == ("openstack",)]
    if all(each.isdisjoint(_OPENSTACK_TARGET) for each in settings):
        return {}
    lacking = (
        name
        for name, instead in _OPENSTACK_LOGIN.items()
        if any(each.isdisjoint(instead) for each in settings)
    )
    return {"openstack": tuple(lacking)}
