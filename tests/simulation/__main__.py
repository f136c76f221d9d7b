"""Many seeds of the simulation of deploys, which must end with no wrong read.

python -m tests.simulation [--store local|emulator] [--first SEED] [--seeds N] [--steps N]
"""

import argparse
import collections
import os
import sys
import traceback

from tests.simulation.world import simulate
from tests.soak import running, spell


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.simulation", description=__doc__.split("\n")[0]
    )
    parser.add_argument("--store", choices=["local", "emulator"], default="local")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=300)
    parser.add_argument("--steps", type=int, default=30, help="for each seed")
    options = parser.parse_args()

    seen, failed = collections.Counter(), []
    with running(options.store) as host:
        os.environ["DATASTORE_EMULATOR_HOST"] = host
        for seed in range(options.first, options.first + options.seeds):
            try:
                seen += simulate(seed, options.steps, store_has_locks=options.store == "emulator")
            except Exception:
                failed.append(seed)
                print(traceback.format_exc(), flush=True)
    print(f"In {options.seeds - len(failed):,} seeds: {spell(seen)}.")
    print(f"These seeds failed: {failed}" if failed else "No read was wrong, and all settled.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
