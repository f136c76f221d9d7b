"""`gcounter purge`: remove counters, or a declaration, with their history."""

from collections.abc import Callable

import click

import gcounter

from .base import Command, Failure, Target
from .findings import drift_table
from .namespaces import require_data
from .output import echo_lines
from .progress import progress_bars


@click.command(cls=Command)
@click.argument("name")
@click.option(
    "--declaration",
    "--undeclared",
    "is_declaration",
    is_flag=True,
    help="NAME is a template or an aggregate. Purge each version of it that no process holds.",
)
@click.option("--version", help="Purge only this version of it, as `gcounter status` gives it.")
@click.option("--force", is_flag=True, help="Purge a declaration even if a process holds it.")
@click.option(
    "--irreversible", is_flag=True, help="Purge totals that cannot be rebuilt, such as events'."
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def purge(
    target: Target,
    *,
    name: str,
    is_declaration: bool,
    version: str | None,
    force: bool,
    irreversible: bool,
    yes: bool,
) -> None:
    """Remove the counter NAME and all below it, with their history. '' is the whole namespace.

    It refuses if a declaration still counts entities there: purge that with --declaration.
    No entity is touched.
    """
    if force and not (is_declaration or version):
        raise click.UsageError("--force goes with --declaration or --version.")

    def confirm(what: str) -> None:
        if not yes:
            click.confirm(f"Remove {what}? It cannot be undone.", abort=True, err=True)

    target.import_models()
    with target.open("Purging in"):
        require_data(target)
        versions = [each for each in gcounter.status() if each.name == name]
        if is_declaration or version:
            chosen = _choose(name, versions, version, force=force)
            if not irreversible and any(
                each.is_permanent and each.state != "undeclared" for each in chosen
            ):
                raise Failure(
                    f"The totals of {name!r} cannot be rebuilt, so this cannot be undone. "
                    "Add --irreversible."
                )
            _purge_versions(target, chosen, confirm)
            return
        with gcounter.read_only():
            what = _describe_counter(name, versions)
        confirm(what)
        gcounter.Counter.purge(name)
        click.echo(f"Removed {what}.")


def _choose(
    name: str, versions: list[gcounter.Status], version: str | None, *, force: bool
) -> list[gcounter.Status]:
    if not versions:
        raise Failure(f"No template or aggregate is named {name!r}. `gcounter status` lists them.")
    wanted = [each for each in versions if not version or each.fingerprint == version.lower()]
    if not wanted:
        known = " or ".join(sorted({each.fingerprint for each in versions}))
        raise Failure(f"{name!r} has no version {version!r}. Write {known}.")
    if chosen := [each for each in wanted if force or each.may_purge]:
        return chosen
    raise Failure(
        f"{name!r} is still declared on {wanted[0].kind}, by your models or by a process that ran "
        "in the last 15 minutes, which would build it again. Add --force to purge it all the same."
    )


def _purge_versions(
    target: Target, versions: list[gcounter.Status], confirm: Callable[[str], None]
) -> None:
    listed = ", ".join(f"version {each.fingerprint} on {each.kind}" for each in versions)
    what = f"the declaration {versions[0].name!r} ({listed}), with its counters and their history"
    confirm(what)
    with progress_bars(target) as progress:
        # Force only the versions that were already held when the user chose them. If a process has
        # started to hold another version since then, the purge of that version is refused.
        results = [
            each.purge(force=not each.may_purge, irreversible=each.is_permanent, progress=progress)
            for each in versions
        ]
    click.echo(f"Removed {what}.")
    if kept := results[-1].manual:  # The versions of a template have the same counters.
        click.echo(f"Manual counters, kept until they are purged by name: {kept.count:,}")
        echo_lines(f"  {line}" for line in drift_table(kept.examples, kept.count))


def _describe_counter(name: str, versions: list[gcounter.Status]) -> str:
    if not name:
        return "every counter and aggregate of this namespace, with their history"
    if _exists(name):
        return f"the counter {name!r} and all below it, with their history"
    if versions:
        raise Failure(f"{name!r} is a declaration, not a counter. To purge it, add --declaration.")
    return f"any history at or below {name!r}, where there is no counter"


def _exists(name: str) -> bool:
    try:
        page = gcounter.Counter.children(name, limit=1)
    except gcounter.NotReady:
        return True
    return bool(page.count or page.total)
