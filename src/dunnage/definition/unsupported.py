"""What Zarf has and dunnage lacks. Each is refused by name, so that none is ignored.

To support one, delete its row and the calls of `refusal` that name it.
"""

from __future__ import annotations

from dunnage.errors import DunnageError, Location

# What to do instead, for commands, flags, config keys and kinds of package.
_INSTEAD: dict[str, tuple[str, ...]] = {
    "Keyless signing needs a network. Sign with --signing-key, or use Zarf for it.": (
        "--keyless", "--identity-token", "--fulcio-url", "--fulcio-auth-flow", "--oidc-issuer",
        "--oidc-client-id", "--rekor-url", "--tlog-upload", "--tsa-server-url",
        "package.sign.keyless", "package.sign.tlog_upload", "package.sign.tsa_server_url",
    ),
    "Write --signing-key-pass, or set COSIGN_PASSWORD.": ("--key-pass",),
    "`dunnage inspect sbom` shows the SBOM of the built package.": (
        "--sbom", "-s", "package.create.sbom",
    ),
    "`dunnage init` takes no package. To run this one, use `zarf init`.": (
        "Zarf's init packages", "tools download-init",
    ),
    "Make the cluster first, or let a component with `providesCluster` make it.": (
        "the component k3s",
    ),
    "Use the flags of `dunnage init`, or run `zarf init` first: dunnage then adopts the cluster.": (
        "--registry-mode proxy", "the variables of Zarf's init package",
    ),
    "Leave it out: dunnage's registry starts with no injector.": (
        "--injector-port", "--injector-image", "init.registry.injector_port",
        "init.registry.injector_image",
    ),
    "Leave it out: Zarf has deprecated it, and dunnage's only artifact server is its Gitea.": (
        "--artifact-url", "--artifact-push-username", "--artifact-push-token", "init.artifact.url",
        "init.artifact.push_username", "init.artifact.push_token",
    ),
    "Leave it out: dunnage's webhook makes and renews its own certificate.": (
        "--agent-tls-ca", "--agent-tls-cert", "--agent-tls-key", "init.agent.tls_ca",
        "init.agent.tls_cert", "init.agent.tls_key",
    ),
    "Leave it out: init never takes over a server that it did not install.": (
        "init --take-ownership", "init --adopt-existing-resources",
    ),
    "Leave it out: `dunnage init` takes no package, so there is none to configure or check.": tuple(
        f"init {flag}" for flag in (
            "--set", "--set-variables", "--set-values", "--values", "-v", "--key", "-k", "--verify",
            "--skip-signature-validation",
        )
    ),
    "Run k9s itself.": ("tools monitor",),
    "List the chart under `charts` while you look for its images.": (
        "find-images --repo-chart-path", "find-images -p",
    ),
    "Use Zarf for it.": (
        "dev generate-config", "dev patch-git", "dev upgrade", "say",
    ),
    "Leave it out: this check is always made.": ("--skip-values-schema-validation",),
}  # fmt: skip

UNSUPPORTED = {name: instead for instead, names in _INSTEAD.items() for name in names}


def refusal(name: str, location: Location | None = None) -> DunnageError:
    return DunnageError(
        f"this version of dunnage does not support {name}",
        remedy=UNSUPPORTED[name],
        location=location,
    )
