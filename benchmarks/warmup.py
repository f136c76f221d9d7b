"""The emulator runs on Java, whose compiler needs a few thousand calls to reach full speed."""

import gc

from . import inputs, stores
from .contenders import Classic, Counted, Increments, Uncounted
from .timing import Scale


def warm_up(scale: Scale) -> None:
    for data in inputs.both():
        for kind in Uncounted, Counted, Classic, Increments:
            contender = kind(data)
            with stores.request(contender.client):
                for _ in range(scale.size(400)):
                    contender.save(contender.next_records(1))
                    contender.count("loc")
                for _ in range(scale.rounds):
                    contender.save(contender.next_records(500))
                contender.settle()
    gc.collect()
    gc.freeze()  # Or every full collection in a timed turn would walk the inputs.
