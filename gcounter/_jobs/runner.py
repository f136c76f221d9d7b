"""Working on a job for a limited time."""

import time

from .._ndb.wire import Partition
from .steps import Outcome, Worker, may_pass

__all__ = ["Outcome", "Runner", "may_pass"]


class Runner:
    def __init__(self, partition: Partition, job_id: str) -> None:
        self._worker = Worker(partition, job_id, ranges_at_once=2)

    def run(self, seconds: float) -> Outcome:
        """Take steps until the time is up or there is none to take, and release the leases."""
        deadline = time.monotonic() + seconds
        while (outcome := self._worker.step()) is Outcome.WORKED and time.monotonic() < deadline:
            pass
        if outcome is not Outcome.ENDED:
            self._worker.release()
        return outcome
