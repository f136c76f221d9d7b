"""Jobs: builds, checks, recounts and purges are all one procedure.

A job reads the entities and their counters at one snapshot, and stores the differences as shards.
Writes after the snapshot carry their own actions, so nothing has to pause while it runs.

- `runner` takes a job through its steps. Start reading there.
- `job` is its stored state, and `lifecycle` starts and ends it in the catalog.
- `planning`, `scanning`, `tallies` and `correcting` do the work of the steps, and fill `findings`.
  `forgetting` does a purge's last steps.
- `automatic` starts the jobs that are due. `commands`, `recount` and `status` are what users call.
"""
