"""A long run of races and faults, which must end with no drift and no acknowledged write missing.

python -m tests.soak [--store local|emulator] [--operations N]
"""

import argparse
import contextlib
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from gcounter.testing import localstore
from tests.exactness import workload
from tests.support import emulator, shortcut


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.soak", description=__doc__.split("\n")[0]
    )
    parser.add_argument("--store", choices=["local", "emulator"], default="local")
    parser.add_argument("--operations", type=int, default=100_000)
    parser.add_argument("--faults", type=float, default=0.05, help="the share of RPCs that get one")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    print(f"{options.operations:,} operations on the {options.store} store...", flush=True)
    # The writers get a process of their own, so that they leave this one to the local store.
    spawn = multiprocessing.get_context("spawn")
    with running(options.store) as host, ProcessPoolExecutor(1, spawn) as pool:
        os.environ["DATASTORE_EMULATOR_HOST"] = host
        start = time.monotonic()
        job = pool.submit(workload.run, "soak", options.operations, options.faults, options.seed)
        outcome = job.result()

    gave_up = outcome.tried - outcome.done
    print(f"Took {time.monotonic() - start:,.0f} s and {outcome.calls:,} RPCs.")
    print(f"Done: {spell(outcome.done)}.")
    print(f"Faults, {outcome.faults.total():,}: {spell(outcome.faults)}.")
    print(f"Raised an error, {gave_up.total():,}: {spell(gave_up)}.")
    print("\n".join(outcome.problems) or "No drift, and no acknowledged write is missing.")
    return bool(outcome.problems)


@contextlib.contextmanager
def running(store):
    if store == "emulator":
        with emulator.running() as host:
            yield host
    else:
        with (
            tempfile.TemporaryDirectory() as folder,
            localstore.serve(folder) as local,
            shortcut.to(local),
        ):
            yield local.host


def spell(counts):
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common()) or "none"


if __name__ == "__main__":
    sys.exit(main())
