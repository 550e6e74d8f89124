"""Running jobs in this process: at once if a slot is free, and else from the queue."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, Table, func, select

from app.cancellation import CancelledError, cancel_on
from app.data.scanning.progress import Progress
from app.data.scanning.tuning import release_memory, tune_worker
from app.errors import LeastwiseError, OverloadedError, error_of
from app.jsontext import Body
from app.services import resources
from app.services.backend import Backend
from app.services.leases import UNFINISHED, Lease, expiry, failure, longest_waiting, take
from app.services.resources import Idempotency, Record
from app.storage import tables
from app.storage.database import DatabaseUnavailableError

log = logging.getLogger(__name__)

BEAT_SECONDS = 1.0
LONG_JOB_SECONDS = 1.0
"""After a longer job, memory is worth handing back: taking it again costs little beside it."""


@dataclass(frozen=True, slots=True)
class JobKind:
    """`run` turns a request into the row's remaining values.

    `shown` are the columns that a waiting caller needs. `publish` joins the transaction that makes
    the row ready, and `announce` follows it.
    """

    table: Table
    shown: Sequence[Column[Any]]
    run: Callable[[Body, Progress], Body]
    publish: Callable[[Connection, str, Body], None] = lambda connection, id, request: None
    announce: Callable[[Body], None] = lambda request: None


class Admitted(NamedTuple):
    """A job's row. `work` goes on from what admitting it has found, if it can start at once."""

    values: Body
    work: Callable[[Progress], Body] | None = None


@dataclass
class _Claim:
    lease: Lease
    n_slots: int = 1
    work: Callable[[Progress], Body] | None = None
    progress: Progress = field(default_factory=Progress)
    cancellation: threading.Event = field(default_factory=threading.Event)
    done: Future[Record | DatabaseUnavailableError | None] = field(default_factory=Future)


class Jobs:
    def __init__(self, backend: Backend, kinds: Sequence[JobKind]) -> None:
        self.backend, self.database = backend, backend.database
        self.kinds = {kind.table: kind for kind in kinds}
        self.running: dict[str, _Claim] = {}
        self._slots = threading.Semaphore(backend.settings.max_fits)
        self._threads = ThreadPoolExecutor(backend.settings.max_fits, "job", tune_worker)
        self._wake, self._has_backlog = threading.Event(), False
        self._accepting = self._alive = True
        self._keeper = threading.Thread(target=self._keep, name="job-keeper", daemon=True)
        self._keeper.start()

    def submit(
        self, table: Table, retry: Idempotency | None, admit: Callable[[], Admitted]
    ) -> tuple[str, bool]:
        """Queue a job, or start it at once if a slot is free. Return its id, and if it is new.

        `admit` refuses the request or returns its row. A retry is answered without asking it.
        """
        if earlier := resources.earlier_attempt(self.database, table, retry):
            return earlier, False
        values, work = admit()
        if self._has_backlog or not self._take_slot():
            self._require_room()
            submitted = resources.insert(self.database, table, values | {"status": "queued"}, retry)
            self._has_backlog = True
            self._wake.set()
            return submitted
        is_new = False
        try:
            claimed, until = values | {"status": "running", "attempt": 1}, expiry(self.database)
            id, is_new = resources.insert(self.database, table, claimed, retry, until=until)
        finally:
            if not is_new:
                self._slots.release()
        if is_new:
            self._start(_Claim(Lease(table, id), work=work), values["request"])
        return id, is_new

    async def settle(self, collection: str, id: str, is_new: bool, seconds: float) -> Record:
        """Wait for a job. If it fails meanwhile, raise its error and leave nothing stored."""
        table, deadline = tables.metadata.tables[collection], time.monotonic() + seconds
        while True:
            record = None
            if claim := self.running.get(id):
                done = asyncio.wrap_future(claim.done)
                await asyncio.wait([done], timeout=max(deadline - time.monotonic(), 0))
                outcome = done.result() if done.done() else None
                if isinstance(outcome, DatabaseUnavailableError):
                    raise outcome
                record = outcome
            record = record or await asyncio.to_thread(resources.fetch, self.database, table, id)
            if record.status == "failed" and seconds:
                if is_new:
                    await asyncio.to_thread(self._discard, table, id)
                raise error_of(record.error)
            if record.status not in UNFINISHED or time.monotonic() >= deadline:
                return record
            if id not in self.running:  # Queued, or with another process.
                await asyncio.sleep(0.05)

    def cancel(self, id: str) -> None:
        """Stop work on a deleted row now. Other processes notice at their next beat."""
        if claim := self.running.get(id):
            claim.cancellation.set()

    def counts(self) -> dict[str, int]:
        """Return the number of unfinished jobs by status, or nothing if the database is away."""
        with suppress(DatabaseUnavailableError):
            return {status: self._count(status) for status in UNFINISHED}
        return {}

    def drain(self) -> None:
        """Let running jobs finish for a while, then hand the rest back to the queue."""
        self._accepting = False
        claims = list(self.running.values())
        wait([claim.done for claim in claims], self.backend.settings.drain_seconds)
        self._alive = False
        self._wake.set()
        self._keeper.join()
        claims = list(self.running.values())
        for claim in claims:
            claim.cancellation.set()
        with suppress(DatabaseUnavailableError):
            for claim in claims:
                with self.database.write() as connection:
                    claim.lease.write(connection, {"status": "queued", "progress": 0.0})
        self._threads.shutdown(wait=False)

    def _take_slot(self) -> bool:
        return self._accepting and self._slots.acquire(blocking=False)

    def _require_room(self) -> None:
        if (queued := self._count("queued")) >= self.backend.settings.max_queued_jobs:
            detail = f"{queued} jobs are waiting (LEASTWISE_MAX_QUEUED_JOBS). Try again shortly."
            raise OverloadedError("queue_full", detail)

    def _count(self, status: str) -> int:
        with self.database.read() as connection:
            counts = (select(func.count()).where(t.c.status == status) for t in self.kinds)
            return sum(connection.execute(count).scalar_one() for count in counts)

    def _discard(self, table: Table, id: str) -> None:
        with self.database.write() as connection:
            connection.execute(table.delete().where(table.c.id == id))

    def _start(self, claim: _Claim, request: Body) -> None:
        self.running[claim.lease.id] = claim
        self._threads.submit(self._work, claim, request)

    def _work(self, claim: _Claim, request: Body) -> None:
        record: Record | DatabaseUnavailableError | None = None
        started = time.monotonic()
        try:
            record = self._finish(claim, request, self._outcome(claim, request))
        except CancelledError:
            pass
        except DatabaseUnavailableError as error:  # The lease runs out, and it is tried again.
            record = error
        except Exception:
            log.exception("could not record the end of job %s", claim.lease.id)
        finally:
            if self.running.get(claim.lease.id) is claim:
                del self.running[claim.lease.id]
            self._slots.release(claim.n_slots)
            claim.done.set_result(record)
            if self._has_backlog:
                self._wake.set()
        if time.monotonic() - started > LONG_JOB_SECONDS:
            release_memory()

    def _outcome(self, claim: _Claim, request: Body) -> Body:
        try:
            work = claim.work or partial(self.kinds[claim.lease.table].run, request)
            with cancel_on(claim.cancellation):
                return work(claim.progress) | {"status": "ready", "progress": 1.0}
        except CancelledError, DatabaseUnavailableError:
            raise
        except LeastwiseError as error:
            return failure(error)
        except Exception:
            log.exception("job %s failed", claim.lease.id)
            return failure(LeastwiseError("internal_error", "The job failed. The log says why."))

    def _finish(self, claim: _Claim, request: Body, values: Body) -> Record | None:
        kind = self.kinds[claim.lease.table]
        with self.backend.recording(values.get("file")), self.database.write() as connection:
            if values["status"] == "ready":
                kind.publish(connection, claim.lease.id, request)
            record = claim.lease.write(connection, values, *kind.shown)
            if record is None:
                connection.rollback()
        if record is None and "file" in values:
            self.backend.store.delete(values["file"])
        kind.announce(request)
        return record

    def _keep(self) -> None:
        while self._alive:
            self._wake.clear()
            try:
                self._renew()
                self._claim_waiting()
            except DatabaseUnavailableError:
                pass
            except Exception:
                log.exception("could not look after the jobs")
            self._wake.wait(BEAT_SECONDS)

    def _renew(self) -> None:
        for claim in list(self.running.values()):
            if not claim.lease.renew(self.database, claim.progress.completed_fraction):
                claim.cancellation.set()

    def _claim_waiting(self) -> None:
        n_slots = self.backend.settings.max_fits
        while self._accepting:
            table = longest_waiting(self.database, self.kinds)
            self._has_backlog = table is not None
            if table is None or not self._take_slot():
                return
            n_spare = 1
            try:
                while self._take_slot():
                    n_spare += 1
                if not (taken := take(self.database, table, is_idle=n_spare == n_slots)):
                    return
                claim = _Claim(taken[0], n_slots if taken[0].is_suspect else 1)
                self._start(claim, taken[1])
                n_spare -= claim.n_slots
            finally:
                if n_spare:
                    self._slots.release(n_spare)
