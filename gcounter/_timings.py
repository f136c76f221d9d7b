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
    """Like `fold_lease`, for a fold by a writer. Short, as the writer may never save again."""

    # Upkeep and its tasks
    fold_delay: float = 2.25
    """The delay between opening a shard and its fold task. A little more than `shard_reuse`."""
    fold_task_timeout: float = MINUTE
    """The time limit of a fold task, and of a poll of the backlog."""
    shard_overdue: float = 5.0
    """A shard of this age has missed the fold that its writer would have scheduled."""
    backlog_poll: float = MINUTE
    """How often upkeep lists the pending shards of its home namespace."""
    job_task: float = 20.0
    """How long one task works on a job before it leaves the rest to a new task."""
    task_retry_pause: float = 1.0
    """The pause before a task that failed on a thread is tried again. Each failure doubles it."""
    longest_task_retry_pause: float = 15.0
    """The cap on `task_retry_pause`, and the pause before a job resumes after a transient error."""
    task_merge_window: float = 2.0
    """A task is not pushed if an equal one in Cloud Tasks is due at most this much later."""
    push_timeout: float = 2.0
    """The deadline of a call to Cloud Tasks or to the metadata server."""
    push_wait: float = 0.2
    """How long a save or a read waits for its push to Cloud Tasks."""
    push_pause: float = 30.0
    """After a push has failed, nothing is pushed for this long."""
    delivery_poll: float = 0.1
    """How often the doctor checks whether its test task has been delivered."""

    # The catalog
    lease: float = 20.0
    """How old a process's copy of the catalog may be when it sends a commit."""
    note: float = 5 * MINUTE
    """How often a process records a heartbeat (a *note*) in the catalog.

    The heartbeat says that the process writes, or that its models have a declaration.
    """
    writer_active: float = 6 * MINUTE
    """How long after a writer's heartbeat its commits may land: `note` + `spread` + a margin."""
    lack_note: float = HOUR
    """How often a process notes in the catalog that it lacks a declaration."""
    deploy: float = 15 * MINUTE
    """How long a deploy is given for the instances of the earlier release to stop."""
    unheld_kept: float = 8 * DAY
    """A declaration is dropped once its namespace has been used for this long without it."""
    legacy_kept: float = 30 * DAY
    """How long the catalog of 2.0.0 is kept after it last changed."""

    # Jobs
    miss_pause: float = MINUTE
    """How long writers that lack a declaration's code must pause before it is built again."""
    longest_pause: float = DAY
    """The cap on the doubling pauses between automatic jobs."""
    job_horizon: float = HOUR
    """Upkeep sets no timer for a job that is further off than this."""
    job_lease: float = 15.0
    """How long a part of a job stays reserved for its worker after that worker's last commit."""
    stall: float = MINUTE
    """A job that makes no progress for this long may be stopped by a job that waits for it."""
    job_poll: float = 0.05
    """The first pause of a caller that waits for a job. It doubles up to `brief_wait`."""
    scan_step: float = 4.0
    """How long one step of a job scans."""
    small_job: float = 5.0
    """How long a read works on a build, or counts in memory."""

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
    namespaces_per_step: int = 50
    """How many namespaces one task of the nightly check hands out."""
    sweep_step_rows: int = 1000
    """The most rows that one step of a sweep reads."""
    catalog_bytes: int = 900_000
    """The room for declarations in the catalog's row."""
    legacy_names: int = 50_000
    """The most groups of an aggregate of 2.0.0 that are searched for numbers in another form."""
    small_kind: int = 5000
    """A read counts a kind of up to this many entities while its caller waits."""
    huge_kind: int = 5_000_000
    """Datastore may time out in counting more rows than this."""
    rows_per_part: int = 2500
    """The fewest rows that are worth a part of their own in a job's scan."""
    tally_bytes: int = 2 * 2**20
    """The most partial sums that a step of a job holds in memory, by their stored size."""
    scratch_row_bytes: int = 800_000
    """The most partial sums in one scratch row."""
    corrections_per_commit: int = 4000
    """The most corrections in one commit.

    It is in the units of `shard_size` (names and prefixes), assuming that no names share a prefix.
    """

    @property
    def spread(self) -> float:
        """The propagation delay: how long until every commit obeys a change to the catalog."""
        return self.lease + self.commit_timeout
