"""`gcounter define`: store an aggregate, with no deploy."""

import click

import gcounter

from .base import Command, Target
from .output import printable


@click.command(cls=Command)
@click.argument("model")
@click.argument("function")
@click.argument("name")
@click.option("--of", metavar="PROPERTY", help="The number to sum or average.")
@click.option("--places", type=int, help="The decimal places to keep of each value.")
@click.option(
    "--by",
    metavar="DIMENSION",
    multiple=True,
    help="Such as status, day:at, week:at:Europe/Warsaw:sunday, bands:price:0,10,50, slug:author "
    "or ancestor:Shop. May be repeated.",
)
@click.option(
    "--where",
    metavar="CONDITION",
    multiple=True,
    help="Such as 'price > 0' or 'status in paid, shipped'. May be repeated.",
)
def define(
    target: Target,
    *,
    model: str,
    function: str,
    name: str,
    of: str | None,
    places: int | None,
    by: tuple[str, ...],
    where: tuple[str, ...],
) -> None:
    """Store the count, sum or average NAME of a MODEL, and print the Python that declares it.

    Every writer then counts it, until it is purged.
    """
    target.import_models()
    with target.open("Defining in"):
        proposal = gcounter.Proposal(
            model, function, name, of=of, places=places, by=by, where=where
        )
        gcounter.define(proposal.model, proposal.aggregate)
        is_ready = all(
            each.state == "ready" for each in filter(proposal.is_version, gcounter.status())
        )
    click.echo(printable(proposal.source))
    advice = (
        "It is ready." if is_ready else "Upkeep will build it, or `gcounter build` does so now."
    )
    click.echo(advice, err=True)
