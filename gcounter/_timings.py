"""Every duration that the library uses, and the size limits that a test may want to shrink."""

from dataclasses import dataclass

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR


@dataclass(frozen=True, kw_only=True)
class Timings:
    """The library reads these from `process.timings`. All durations are in seconds."""

    # Calls to Datastore
    rpc_timeout: float = 30.0
    """The deadline of an RPC whose caller has set none."""
    commit_timeout: float = 30.0
    """The longest deadline of a counted commit, which is assumed to land by then or never."""
    query_timeout: float = 60.0
    """The deadline of one batch of the program's own query on a counted kind."""
    rollback_timeout: float = 5.0
    """The deadline of a rollback."""
    shortest_rollback_timeout: float = 1.0
    """A rollback gets this long even after the `time_limit` has run out, to release its locks."""
    lost_commit_timeout: float = 15.0
    """The deadline of each lookup that tries to learn whether a commit with no reply landed."""
    conflict_pause: float = 0.004
    """The base of the random pause after a conflict. Each conflict doubles it."""
    longest_conflict_pause: float = 1.0
    """The cap on the pause after a conflict."""
    failure_pause: float = 0.025
    """The base of the random pause after a failed RPC. Each failure quadruples it."""
    longest_failure_pause: float = 30.0
    """The cap on the pause after a failed RPC."""
    doctor_timeout: float = 10.0
    """How long each of the doctor's tests may take."""

    # Waiting for the scheduler
    first_poll: float = 0.001
    """A tasklet that waits for scheduled work first checks it after this long."""
    longest_poll: float = 0.05
    """The cap on the growing pause between such checks."""
    brief_wait: float = 1.0
    """How long a save waits for its writer's fold, and an exiting process for running work."""

    # Shards and folds
    shard_reuse: float = 2.0
    """How long a writer may keep adding to a shard that it has opened."""
    fold_lease: int = 6
    """After a fold task has folded, other processes leave the namespace to it for this long."""
    writer_fold_lease: int = 1
    """The same for a writer's own fold. It is short because the writer may never save again."""

    # The sweep of old rows
    sweep_poll: float = HOUR
    """How often a process checks whether a sweep is due in a namespace that it folds."""
    first_sweep: float = DAY
    """How long after a namespace's first fold its first sweep is due."""
    sweep_interval: float = 30 * DAY
    """How often retired history, scratch rows and empty totals are swept."""
    receipts_kept: float = 7 * DAY
    """How long an idempotency key is remembered at least, and how often receipts are swept."""
    scratch_kept: float = 8 * DAY
    """No job runs for this long, so older scratch rows were left by a job that was killed."""

    # Size limits
    commit_bytes: int = 9 * 2**20
    """A heavier commit is split. It leaves room, below Datastore's limit, for composite indexes."""
    shard_size: int = 400
    """The most names and prefixes in a shard, so that it fits a row and one fold's commit."""
    remembered_bytes: int = 4 * 2**20
    """How much of the entities that a request has read is kept, to save them without a lookup."""
    writer_folds_from: int = 50
    """A writer that finds this many pending shards folds them itself."""
    sweep_step_rows: int = 1000
    """The most rows that one step of a sweep reads."""
