"""The one job behind builds, checks, `recount` and `purge`. Start reading at `steps`.

A job compares counters with entities at one snapshot, and stores the differences as shards. Writes
after the snapshot carry their own actions, so the differences stay right while they go on.

`claims` starts and ends it, `ranges` plans it, `scanning` fills `tallies`, `verdicts` judges them,
and `correcting` and `mending` store the result. `automatic` says which jobs are due.
"""
