"""Progress reporting for long-running jobs."""

from app.cancellation import raise_if_cancelled


class Progress:
    """Tracks the completed fraction of a job, which runs as consecutive stages."""

    def __init__(self) -> None:
        self.completed_fraction = 0.0
        self._stage_start = 0.0
        self._stage_end = 0.0

    def create_detached(self) -> Progress:
        """Return an independent tracker for a subtask, whose reports do not affect this one."""
        return Progress()

    def begin_stage(self, end_fraction: float) -> None:
        """Begin a stage that runs from the end of the previous one to `end_fraction` of the job."""
        self._stage_start = self._stage_end
        self._stage_end = end_fraction
        self.report()

    def report(self, stage_fraction: float = 0.0) -> None:
        """Record progress within the stage. Raise CancelledError if the job has been cancelled."""
        raise_if_cancelled()
        stage_length = self._stage_end - self._stage_start
        self.completed_fraction = max(
            self.completed_fraction, self._stage_start + stage_length * stage_fraction
        )
