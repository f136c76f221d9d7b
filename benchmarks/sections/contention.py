"""16 threads that save into the same counters. An error is a save that gave up.

The threads share one interpreter lock, and their process shares the cores with the emulator, so
the uncounted rate is the ceiling of this machine and not of the design. The emulator also stalls
two conflicting transactions for two seconds before it aborts them, which Datastore need not do.
"""

import itertools
from collections.abc import Iterator

from .. import inputs, stores
from ..contenders import ALL, Classic, Counted
from ..report import Row, listing
from ..timing import Scale, medians, ratio
from ..writers import WITH_FOLD, Race

WRITERS = 16
TARGET = 10
# Long enough to outlast a stall, and for a shard to be reused in full.
TURN_SECONDS = {Classic: 3.0, Counted: 2.0}


def run(scale: Scale) -> Iterator[Row]:
    for data, link in itertools.product([inputs.one_country(), inputs.songs()], stores.LINKS):
        turns = {kind(data, link): scale.seconds(TURN_SECONDS.get(kind, 1)) for kind in ALL}
        race = Race(turns, min(scale.rounds, 3), writers=WRITERS)
        alone, with_fold = (
            ratio(race.rates[name], race.rates["classic"]) for name in ("gcounter", WITH_FOLD)
        )
        yield Row(
            f"Saves a second, {WRITERS} writers, {data.name}, {link}",
            f"at least {TARGET}x classic, no errors",
            f"{alone:.1f}x; {with_fold:.1f}x with its fold ({listing(medians(race.rates))}); "
            f"errors: {listing(+race.errors) or 'none'}",
            alone >= TARGET and not race.errors["gcounter"],
            race.figures(),
        )
