"""The `state` commands, `exec` and `clean`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

import dunnage
from dunnage.cli import flags, policy_flags
from dunnage.cli.commands import encryption
from dunnage.cli.decorators import on_terminal, on_terminal_for
from dunnage.cli.flag_types import switch, together
from dunnage.cli.groups import Group

if TYPE_CHECKING:
    from rich.text import Text

    from dunnage.cli.terminal import Terminal

_where = together(flags.cluster, flags.store, flags.as_json)
_cluster_gone = switch("--cluster-gone", help="Use only the copy outside a lost cluster.")

_decrypt = switch("--decrypt", help="Let encrypted data go into a store that is not encrypted.")


@click.command()
@click.argument("name")
@click.option(
    "-o", "--output", metavar="FILE", required=True, help="Write the backup to this file."
)
@_cluster_gone
@_where
@on_terminal
def backup(terminal: Terminal, **options: Any) -> None:
    """Save a deployment's records and state in one private file."""
    from dunnage.cli.views.text import count, line

    made = dunnage.backup_state(on_event=terminal.on_event, **options)
    held = f"{count(len(made.nodes), 'record')} and {count(len(made.states), 'state')}"
    which = "is encrypted" if made.encrypted else "holds secrets"
    head = line(f"Saved {held} of {made.deployment} to {made.path}, which {which}.")
    terminal.result(made, lambda: [head, *_not_held_lines(made.not_held)])


@click.command()
@click.argument("file")
@switch("--force", help="Replace another deployment, or state that is newer or damaged.")
@_decrypt
@_cluster_gone
@_where
@on_terminal
def restore(terminal: Terminal, **options: Any) -> None:
    """Put a backup's records and state in the store."""
    from dunnage.cli.views.text import line

    done = dunnage.restore_state(on_event=terminal.on_event, **options)

    def lines() -> Iterator[Text]:
        yield from (line(text) for each in done.differences for text in str(each).splitlines())
        yield line(f"Restored {done.deployment} to {done.store}. Check it with a plan.")
        if done.replaced:
            yield line(f"What the store held before is in {done.replaced}.")
        yield from _not_held_lines(done.not_held)

    terminal.result(done, lines)


@click.command()
@click.argument("name")
@click.option(
    "--to", metavar="STORE", required=True, help="The store to move it to, written as for --store."
)
@_decrypt
@_where
@on_terminal
def move(terminal: Terminal, **options: Any) -> None:
    """Move a deployment's records and state to another store."""
    from dunnage.cli.views.text import line

    moved = dunnage.move_state(on_event=terminal.on_event, **options)
    verb = "is already in" if moved.origin == moved.store else f"has moved from {moved.origin} to"
    rest = f" Parts of it are in {', '.join(moved.also_in)}." if moved.also_in else ""
    terminal.result(moved, lambda: [line(f"{moved.deployment} {verb} {moved.store}.{rest}")])


@click.command()
@click.argument("name")
@flags.confirm
@switch("--force", help="Free it though its holder still sends a heartbeat.")
@_where
@on_terminal
def unlock(terminal: Terminal, name: str, **options: Any) -> None:
    """Free the lock of a run that has died."""
    from dunnage.cli.views.text import line

    approve = terminal.listeners()["approve"]
    freed = dunnage.unlock_state(name, approve=approve, on_event=terminal.on_event, **options)
    texts = [f"Freed the lock of {each}." for each in freed] or [f"{name} is not locked."]
    terminal.result({"freed": freed}, lambda: map(line, texts))


@click.command()
@click.argument("name")
@flags.confirm
@_cluster_gone
@_where
@on_terminal
def forget(terminal: Terminal, name: str, **options: Any) -> None:
    """Drop a deployment's records and state, and destroy nothing."""
    from dunnage.cli.views.text import line

    approve = terminal.listeners()["approve"]
    saved = dunnage.forget_state(name, approve=approve, on_event=terminal.on_event, **options)
    text = f"Forgot {name}. `dunnage state restore {saved}` brings it back."
    terminal.result({"backup": str(saved)}, lambda: [line(text)])


def _not_held_lines(not_held: Sequence[str]) -> Iterator[Text]:
    from dunnage.cli.views.text import line

    return (line(("Not in the backup: ", "dim"), each) for each in not_held)


@click.command("import")
@click.argument("name")
@click.argument("component")
@click.argument("file")
@switch("--force", help="Replace the state that the component has. The store keeps the old one.")
@flags.cluster
@flags.store
@flags.as_json
@on_terminal
def import_state(terminal: Terminal, **options: Any) -> None:
    """Adopt an existing state file, before or after the first deploy."""
    from dunnage.cli.views.text import count, line

    resources = dunnage.import_state(**options)
    text = f"{options['component']} now has that state, with {count(resources, 'resource')}."
    terminal.result({"resources": resources}, lambda: [line(text, " Check it with a plan.")])


@click.command()
@click.argument("name")
@click.argument("side", metavar="outside|cluster", type=click.Choice(["outside", "cluster"]))
@switch("--cluster-gone", help="Go on from the outside copy if the cluster does not answer.")
@flags.cluster
@flags.store
@on_terminal
def choose(terminal: Terminal, name: str, **options: Any) -> None:
    """Say which of two copies of the state is right.

    It is needed where the cluster's copy and the one outside it disagree.
    """
    from dunnage.cli.views.text import line
    from dunnage.verbs.state.choose import choose_copy

    choose_copy(name, on_event=terminal.on_event, **options)
    terminal.say(line(f"{name} goes on from that copy. Check it with a plan."))


@click.group(
    cls=Group,
    commands=[backup, restore, move, unlock, forget, import_state, choose, *encryption.COMMANDS],
)
def state() -> None:
    """Work with the state that dunnage keeps."""


@click.command("exec")
@click.argument("name")
@click.argument("component")
@click.argument("arguments", metavar="-- ARGS", nargs=-1, type=click.UNPROCESSED)
@flags.package_with_inputs
@policy_flags.policies
@flags.pass_env
@flags.retarget
@flags.cluster
@flags.store
@flags.tmpdir
@on_terminal_for()
def execute(terminal: Terminal, arguments: tuple[str, ...], **options: Any) -> int:
    """Run a component's engine in its workspace.

    It is the bundled engine, with the recorded inputs, for commands such as `import` and `state
    mv`. Give it absolute paths. What it prints is the engine's own output, in which only the
    engine masks secrets. What it changes in the state is listed by `history`.

    Under a policy, a command that may change resources, such as `apply`, is refused. Here the
    policy flags count for this command alone.
    """
    code = dunnage.execute(arguments=arguments, on_event=terminal.on_event, **options)
    changes_found = code == 2 and "-detailed-exitcode" in arguments
    return code if code == 0 or changes_found else 1


@click.command()
@click.option(
    "--keep",
    type=click.IntRange(min=0),
    metavar="N",
    help="Keep the content of the last N revisions. The default is 5.",
)
@flags.store
@flags.as_json
@on_terminal
def clean(terminal: Terminal, keep: int | None, store: str | None) -> None:
    """Free the caches, and content that deployments no longer need.

    That is what only older revisions and abandoned plans use. Fetched helpers such as Helm
    stay, and so do the downloads of a build that is running.
    """
    from dunnage.cli.views.text import line, size

    given: dict[str, Any] = {} if keep is None else {"keep": keep}
    freed = dunnage.clean(store=store, on_event=terminal.on_event, **given)
    terminal.result({"freed": freed}, lambda: [line(f"Freed {size(freed)}.")])


COMMANDS = (state, execute, clean)
