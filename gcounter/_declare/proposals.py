"""An aggregate that a person has typed, on the command line or in a form."""

import contextlib
import difflib
import zoneinfo
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from typing import Any

from .._catalog import leases
from .._errors import InvalidArgument, ModelTrackingError, StoreUnavailable, quote
from .._jobs import commands
from .._jobs.status import Status
from .._ndb import blocks, contexts, models, queries, tasklets
from .._ndb.snapshots import Snapshot
from .._process import process
from .._rules import words
from .._rules.dates import WEEK_STARTS
from .._rules.levels import Level
from .._rules.properties import ModelProperty, properties_of
from .aggregates import Aggregate, Average, Count, Sum, bind
from .dimensions import Ancestor, Bands, Day, Dimension, Hour, Month, Slug, Week
from .paths import Paths, Unworkable

_PERIODS = {"month": Month, "week": Week, "day": Day, "hour": Hour}
_DIMENSION_FORMS = (
    "a property's name, or one of month:at, week:at, day:at, hour:at, bands:price:0,10,50, "
    "slug:author and ancestor:Shop"
)


class Proposal:
    """An aggregate that has been read from text and checked. `gcounter.define` stores it.

    Args:
        model: The name of an imported NDB model.
        function: `count`, `sum` or `average`.
        by: Dimensions, such as `status`, `day:at:Europe/Warsaw` or `bands:price:0,10,50`.
        where: Conditions, such as `price > 0` or `status in paid, shipped`.

    Raises:
        InvalidArgument: The text does not describe an aggregate of that model.
    """

    def __init__(
        self,
        model: str,
        function: str,
        name: str,
        *,
        of: str | None = None,
        places: int | None = None,
        by: Sequence[str] = (),
        where: Sequence[str] = (),
    ) -> None:
        known = self.models()
        self.model: type = known[_choose(model, known, "imported model")]
        try:
            paths = Paths(self.model)
            dimensions = [_dimension(text, self.model) for text in by]
            options: dict[str, Any] = {
                "by": dimensions[0] if len(dimensions) == 1 else dimensions or None,
                "where": _conditions(where, paths) or None,
            }
            self.aggregate = _aggregate(function, name.strip(), of, places, options)
            self._declaration, top = bind(self.model, self.aggregate)
        except ModelTrackingError as error:
            raise InvalidArgument(f"{str(error).rstrip('.')}.") from None
        self.definition, self.kind = top.definition, self._declaration.kind
        self.source = self.aggregate._source(self.model)
        """The line of Python that declares the same in the model's class."""

    @staticmethod
    def models() -> dict[str, type]:
        """The imported models, in order of name, without the base classes of NDB and gcounter."""
        return {
            name: model
            for name, model in sorted(models.by_name.copy().items())
            if not model.__module__.startswith(("gcounter.", "google.cloud.ndb."))
        }

    @staticmethod
    def properties(model: type) -> dict[str, str]:
        """The properties of a model that an aggregate can read, each with its type."""
        return _readable(model)

    @property
    def counts_events(self) -> bool:
        """Whether the model is an `Event`. The aggregate then has no build, and starts from now."""
        return bool(getattr(self.model, "_is_event", False))

    def is_version(self, status: Status) -> bool:
        """Whether a status describes this aggregate: the same name and the same fingerprint."""
        ours = self._declaration.name, self._declaration.fingerprint
        return (status.name, status.fingerprint) == ours

    def check_name(self) -> None:
        """Raise what `define` would if a different aggregate has its name. Nothing is stored."""
        catalog = tasklets.run(leases.look_up(contexts.current_partition())).view
        commands.refuse_namesake(catalog, self._declaration)

    def count_entities(self) -> tuple[int, bool]:
        """How many entities a build would read, and True if that is exact or False if a minimum.

        Counting stops at 5,000,000, or at 100,000 if more would take half of the time limit.
        """
        snapshot, query = Snapshot(contexts.current_partition()), queries.of_kind(self.kind)
        most = process.timings.huge_kind
        count = tasklets.run(snapshot.count(query, up_to=most // 50))
        if count < most // 50:
            return count, True
        seconds = min(blocks.seconds_left() / 2, process.timings.rpc_timeout)
        with contextlib.suppress(StoreUnavailable), blocks.time_limit(seconds):
            count = tasklets.run(snapshot.count(query, up_to=most))
            return count, count < most
        return count, False


def _readable(model: type, holder: ModelProperty | None = None) -> dict[str, str]:
    found: dict[str, str] = {}
    for each in properties_of(holder.shape.inner_model if holder else model, holder).values():
        path = ".".join(step.shape.attribute for step in each.steps)
        if each.shape.inner_model:
            found |= _readable(model, each)
        else:
            with contextlib.suppress(Unworkable):
                found[path] = Paths(model).find(path).type
    return found


def _choose(typed: str, known: Iterable[str], what: str) -> str:
    """The known name that was typed. Case matters only to break a tie."""
    typed, names = typed.strip(), sorted(known)
    alike = [typed] if typed in names else [n for n in names if n.casefold() == typed.casefold()]
    if len(alike) == 1:
        return alike[0]
    close = alike or difflib.get_close_matches(typed, names) or names[:5]
    advice = f"Write {' or '.join(map(repr, close))}" if close else "Import it, as with --models"
    raise InvalidArgument(f"No {what} is named {quote(typed)}. {advice}.")


def _aggregate(
    function: str, name: str, of: str | None, places: int | None, options: dict[str, Any]
) -> Aggregate[Any]:
    function = _choose(function, ("count", "sum", "average"), "function")
    if function == "count":
        if of or places is not None:
            raise Unworkable("A count reads no number, so leave out its property and places")
        return Count(name, **options)
    if not of:
        raise Unworkable(f"Say which property to take the {function} of")
    cls: Any = Sum if function == "sum" else Average
    aggregate: Aggregate[Any] = cls(name, of=of.strip(), places=places, **options)
    return aggregate


# Dimensions


def _dimension(text: str, model: type) -> Dimension:
    sort, *arguments = (part.strip() for part in text.split(":"))
    match sort.lower(), arguments:
        case _, []:
            return sort
        case "slug", [name]:
            return Slug(name)
        case "ancestor", [kind]:
            return Ancestor(kind)
        case "bands", [name, edges]:
            return Bands(name, _edges(edges))
        case "week", [name, *zone, starts] if starts.lower() in WEEK_STARTS and len(zone) < 2:
            week_start: Any = starts.lower()
            return Week(name, _zone(zone[0], model) if zone else None, starts=week_start)
        case period, [name, *zone] if period in _PERIODS and len(zone) < 2:
            dimension: Dimension = _PERIODS[period](name, _zone(zone[0], model) if zone else None)
            return dimension
    raise Unworkable(f"{quote(text)} is not a dimension. Write {_DIMENSION_FORMS}")


def _edges(text: str) -> list[float]:
    try:
        return [words.number(edge) for edge in text.replace(",", " ").split()]
    except ValueError:
        raise Unworkable(
            f"The edges of bands are numbers, such as 0,10,50, not {quote(text)}"
        ) from None


def _zone(text: str, model: type) -> tzinfo | str:
    """The name of a property that holds each entity's zone, or else a zone."""
    if text.partition(".")[0] in properties_of(model):
        return text
    zones = zoneinfo.available_timezones()
    return zoneinfo.ZoneInfo(_choose(text.replace(" ", "_"), zones, "time zone or property"))


# Conditions


def _conditions(texts: Sequence[str], paths: Paths) -> dict[str, object]:
    where: dict[str, object] = {}
    for text in texts:
        name, test, operands = words.split_condition(text)
        if not operands:
            raise Unworkable(f"{quote(text)} has no value")
        field = paths.find(name)
        level = Level(name, "value", field.type, room=1500, field=field)
        values = [level.load(words.read(level, operand)) for operand in operands]
        key = name if test == "=" else f"{name} {test}"
        if key in where:
            raise Unworkable(
                f"Two conditions start with '{name} {test}'. Keep one, or list the values after "
                "'in' or 'not in'"
            )
        where[key] = values if test.endswith("in") else values[0]
    return where
