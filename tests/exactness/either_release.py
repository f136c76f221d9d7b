"""Saves, deletes and folds with whichever release is first on the path, given NAMESPACE and SEED.

It prints that release's file. Then each line of input names a job, whose result it prints as JSON.
"""

import json
import random
import sys

from google.auth.credentials import AnonymousCredentials
from google.cloud import ndb

import gcounter

ROUNDS = 60


class Marble(gcounter.CountedModel):
    bag = gcounter.StringProperty("marbles:%s")
    colour = gcounter.StringProperty("marbles:<bag>:%s")


def work(chance):
    """Few marbles, so that counters keep going back to 0, and their totals come and go."""
    key = ndb.Key(Marble, chance.randint(1, 4))
    marble = Marble(key=key, bag=chance.choice("ab"), colour=chance.choice("xyz"))
    chance.choice([marble.put, key.delete])()
    ndb.transaction(lambda: gcounter.Counter.incr("rounds"))
    gcounter.Counter.change_counter("once", 1, idempotency_key="both releases")
    if chance.random() < 0.6:
        gcounter.fold(spare_young=chance.random() < 0.5)


def pages(parent=""):
    page = gcounter.Counter.children(parent, order="name")
    assert (page.total, page.sum) == (len(page.items), sum(c.count for c in page.items))
    counts = {child.name: child.count for child in page.items}
    for child in page.items:
        counts |= pages(child.name) if child.has_children else {}
    return counts


def read():
    return {"counts": pages(), "drift": gcounter.recount(Marble)}


if __name__ == "__main__":
    namespace, seed = sys.argv[1:]
    client = ndb.Client("gcounter-test", namespace, credentials=AnonymousCredentials())
    chance = random.Random(seed)
    jobs = {
        "work": lambda: [work(chance) for _ in range(ROUNDS)],
        "fold": lambda: [gcounter.fold(), gcounter.backlog().shards],
        "read": read,
    }
    print(json.dumps(gcounter.__file__), flush=True)
    for line in sys.stdin:
        with client.context(cache_policy=False):
            print(json.dumps(jobs[line.strip()]()), flush=True)
