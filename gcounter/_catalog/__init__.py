"""The catalog: the declarations of one namespace, stored in Datastore.

Every writer counts by the catalog and not by its own models, as every client of a database
maintains the same indexes. So counts stay right whichever releases are running.

- `entries`: one declaration, its state, and the transitions between states.
- `catalog`: all the entries together, with the recent writers and the running jobs.
- `rows`: reading and storing the catalog.
- `permanent`: keeping the entries whose counters cannot be rebuilt, even if the catalog is lost.
- `registration`: what a process changes in the catalog because of its own models.
- `leases`: a process's cached copy, which is valid for a few seconds.
- `upgrade`: adopting what 2.0.0 has built.

Terms, here and in `_jobs`:

- A process *holds* a declaration when its own models contain it.
- A *family* is a set of counter names: those that match a template, or all below an aggregate.
- An entry *feeds* the counters that it can change. Several entries can feed one counter.
- A *miss* is a reason to distrust an entry's counters until they are built again.
- A *plain* entry belongs to a `gcounter.Model`, whose callers apply its actions themselves.
- A *permanent* entry cannot be rebuilt from stored entities. Once it is ready, it is *final*.
- *Upkeep* is `gcounter.tasks`, which runs folds and jobs of any size in the background.
"""
