"""`gcounter purge`: remove counters with their history."""

import click

import gcounter

from .base import Command, Failure, Target
from .namespaces import require_data


@click.command(cls=Command)
@click.argument("name")
@click.option(
    "--undeclared",
    is_flag=True,
    help="NAME is a template or an aggregate that `gcounter status` lists as undeclared.",
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def purge(target: Target, name: str, undeclared: bool, yes: bool) -> None:
    """Remove the counter NAME and all below it, with their history. '' is the whole namespace.

    It refuses if a declaration in use still counts entities there. No entity is touched.
    """
    target.import_models()
    with target.open("Purging in"):
        with gcounter.read_only():
            require_data(target)
            versions = [each for each in gcounter.status() if each.name == name]
            what = _describe_undeclared(name, versions) if undeclared else _describe(name, versions)
        if not yes:
            click.confirm(f"Remove {what}? It cannot be undone.", abort=True, err=True)
        if undeclared:
            for version in _undeclared(versions):
                version.purge()
        else:
            gcounter.Counter.purge(name)
    click.echo(f"Removed {what}.")


def _undeclared(versions: list[gcounter.Status]) -> list[gcounter.Status]:
    return [each for each in versions if each.state == "undeclared"]


def _describe_undeclared(name: str, versions: list[gcounter.Status]) -> str:
    if not versions:
        raise Failure(f"No template or aggregate is named {name!r}. `gcounter status` lists them.")
    if not _undeclared(versions):
        raise Failure(
            f"{name!r} is still declared on {versions[0].kind}. "
            "It is undeclared once no process has held it for a day."
        )
    return f"the counters of the undeclared {name!r}, with their history"


def _describe(name: str, versions: list[gcounter.Status]) -> str:
    if not name:
        return "every counter and aggregate of this namespace, with their history"
    if _exists(name):
        return f"the counter {name!r} and all below it, with their history"
    if versions:
        raise Failure(f"{name!r} is a declaration, not a counter. To purge it, add --undeclared.")
    return f"any history at or below {name!r}, where there is no counter"


def _exists(name: str) -> bool:
    try:
        page = gcounter.Counter.children(name, limit=1)
    except gcounter.NotReady:
        return True
    return bool(page.count or page.total)
