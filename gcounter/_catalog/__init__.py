"""The catalog: the declarations of one namespace, stored in Datastore.

Every writer counts by the catalog and not by its own models, as every client of a database
maintains the same indexes. So counts stay right whichever releases are running.

- `entries`: one declaration, its state, and the transitions between states.
- `catalog`: all the entries together, with the recent writers and the running jobs.
- `rows`: reading and storing the catalog.
- `permanent`: keeping the entries whose counters cannot be rebuilt, even if the catalog is lost.
- `registration`: what a process changes in the catalog because of its own models.
- `leases`: a process's cached copy, which is valid for a few seconds.
- `upgrade`: taking over what 2.0.0 has built.
"""
