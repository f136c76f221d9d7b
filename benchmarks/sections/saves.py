"""New entities saved in a second by one writer, singly and in batches.

The target is judged with the fold left out, as when a queue runs it on another instance. The
figure "with its fold" adds the time of a fold after every second of saves, on the writer's clock.
Both hold the writer's own rare look at the backlog. That and the fold are queries, which on the
emulator take longer as the counters grow in number. In gcounter's favour, the emulator is quicker
over a batch in one transaction, as gcounter sends it, than outside any, as NDB does.
"""

import itertools
from collections.abc import Iterator

from .. import inputs, stores
from ..contenders import ALL, RIVALS
from ..report import Row, listing
from ..timing import Scale, medians, ratio
from ..writers import WITH_FOLD, Race

MODES = {"one writer": 1, "batches of 500": 500}
TARGETS = {
    "one writer": {"direct": 0.8, "+10 ms": 0.95},
    "batches of 500": {"direct": 0.8, "+10 ms": 0.9},
}


def run(scale: Scale) -> Iterator[Row]:
    for mode, data, link in itertools.product(MODES, inputs.both(), stores.LINKS):
        turns = {kind(data, link): scale.seconds(0.2 if kind in RIVALS else 1) for kind in ALL}
        race = Race(turns, scale.rounds, batch=MODES[mode])
        alone, with_fold = (
            ratio(race.rates[name], race.rates["uncounted"]) for name in ("gcounter", WITH_FOLD)
        )
        yield Row(
            f"Saves a second, {mode}, {data.name}, {link}",
            f"at least {TARGETS[mode][link]}x uncounted",
            f"{alone:.2f}x; {with_fold:.2f}x with its fold ({listing(medians(race.rates))})",
            alone >= TARGETS[mode][link] and not race.errors["gcounter"],
            race.figures(),
        )
