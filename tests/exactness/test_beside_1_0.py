"""1.0.0 and this release write and fold side by side, as during an upgrade or a rollback."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

PROGRAM = Path(__file__).with_name("either_release.py")


def answers(processes):
    return [json.loads(process.stdout.readline()) for process in processes]


def ask(job, *processes):
    for process in processes:
        print(job, file=process.stdin, flush=True)
    return answers(processes)


def test_both_releases_keep_and_read_the_same_counts(released, pytestconfig, namespace):
    folders = [released, pytestconfig.rootpath]
    with contextlib.ExitStack() as stack:
        old, new = both = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, PROGRAM, namespace, str(seed)],
                    env=os.environ | {"PYTHONPATH": str(folder)},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for seed, folder in enumerate(folders)
        ]
        assert [Path(file).parents[1] for file in answers(both)] == folders

        rounds = 0
        for last_folder in old, new:
            rounds += sum(map(len, ask("work", *both)))
            seen = ask("read", *both)
            [[_, pending]] = ask("fold", last_folder)
            seen += ask("read", *both)

            assert seen == [{"counts": seen[0]["counts"], "drift": {}}] * 4
            assert (seen[0]["counts"]["rounds"], seen[0]["counts"]["once"]) == (rounds, 1)
            assert pending == 0
