"""Models held in memory, so that a prediction touches neither the database nor the store."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from app.modelling import format_1
from app.modelling.artifact import from_artifact
from app.modelling.prediction.cost import PredictionCost, build_lazy_caches
from app.modelling.prediction.grouped import predictor_of
from app.modelling.prediction.predictor import Predictor
from app.services import resources
from app.services.backend import Backend
from app.services.registry.references import resolve, resolve_all
from app.storage import artifacts
from app.storage.database import DatabaseUnavailableError
from app.storage.tables import models

REFRESH_SECONDS = 0.3
MAX_LOADED_CELLS = 25_000_000
"""A model holds a few matrices as wide as its design, so wide ones count for more."""


@dataclass(frozen=True, slots=True)
class LoadedModel:
    """A reference's model. `generation` was read before the reference was last resolved."""

    predictor: Predictor
    cost: PredictionCost
    generation: int = 0

    @property
    def generation_key(self) -> str:
        return self.predictor.name or self.predictor.id


class LoadedModels:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._entries: dict[str, LoadedModel] = {}
        self._lock = threading.Lock()  # For changes to `_entries`; never held during a query

    def get_cached(self, reference: str) -> LoadedModel | None:
        """Return the loaded model, unless this server may have changed the reference since."""
        entry = self._entries.get(reference)
        if entry is not None and entry.generation == self._get_generation(entry):
            return entry
        return None

    def load(self, reference: str) -> Predictor:
        return self.load_entry(reference).predictor

    def load_entry(self, reference: str) -> LoadedModel:
        """Return the reference's model, from memory if it is still the same one."""
        if entry := self.get_cached(reference):
            return entry
        entry = self._entries.get(reference)
        if entry is not None and self._revalidate_entries({reference: entry}):
            return entry
        entry = self._load_by_id(resolve(self.backend.database, reference))
        # Loading takes time, and an id does not show its name, so the reference is resolved again.
        entry = replace(entry, generation=self._get_generation(entry))
        if resolve(self.backend.database, reference) == entry.predictor.id:
            with self._lock:
                self._entries[reference] = entry
                self._evict()
        return entry

    def invalidate(self, key: str | None) -> None:
        """Make every worker follow a committed change to a name, or to an unnamed model's id."""
        if key is not None:
            self.backend.generations.advance_generation(key)
            entries = self._entries.copy().items()
            affected = {ref: entry for ref, entry in entries if entry.generation_key == key}
            self._revalidate_entries(affected)

    def refresh(self) -> None:
        """Follow the changes of other servers, and any that an outage concealed."""
        self._revalidate_entries(self._entries.copy())

    def _get_generation(self, entry: LoadedModel) -> int:
        return self.backend.generations.get(entry.generation_key)

    def _revalidate_entries(self, entries: Mapping[str, LoadedModel]) -> bool:
        """Drop the entries whose references have changed. Return whether none has.

        In an outage all count as unchanged, so that later predictions do not wait for a timeout.
        """
        if not entries:
            return True
        generations = {ref: self._get_generation(entry) for ref, entry in entries.items()}
        loaded_ids = {ref: entry.predictor.id for ref, entry in entries.items()}
        current_ids = loaded_ids
        with suppress(DatabaseUnavailableError), self.backend.database.read() as connection:
            current_ids = resolve_all(connection, entries)
        with self._lock:
            for reference, entry in entries.items():
                cached = self._entries.get(reference)
                if cached is None or cached.predictor is not entry.predictor:
                    continue
                if current_ids.get(reference) != entry.predictor.id:
                    del self._entries[reference]
                elif cached is entry and entry.generation != generations[reference]:
                    self._entries[reference] = replace(entry, generation=generations[reference])
        return current_ids == loaded_ids

    def _evict(self) -> None:
        """Drop the least recently used entries, except the newest, until the limits hold."""
        entries = self._entries
        while len(entries) > 1 and self._exceeds_limits():
            del entries[min(list(entries)[:-1], key=lambda ref: entries[ref].predictor.last_used)]

    def _exceeds_limits(self) -> bool:
        if len(self._entries) > self.backend.settings.max_loaded_models:
            return True
        predictors = {entry.predictor for entry in self._entries.values()}
        return sum(predictor.n_cells for predictor in predictors) > MAX_LOADED_CELLS

    def _load_by_id(self, id: str) -> LoadedModel:
        for entry in self._entries.copy().values():
            if entry.predictor.id == id:
                return entry
        names = ("id", "name", "version", "status", "file", "sha256")
        record = resources.fetch(self.backend.database, models, id, *(models.c[n] for n in names))
        resources.require_ready(record)
        try:
            content = self.backend.store.get(record.file)
        except FileNotFoundError:
            resolve(self.backend.database, id)  # It may only just have been deleted.
            raise artifacts.damaged("is missing") from None
        stored = artifacts.load(content, record.sha256)
        if stored["format"] == 1:
            result = resources.fetch(self.backend.database, models, id, models.c.result).result
            stored = format_1.upgrade(stored, result["solver"]["alpha"])
        model = from_artifact(stored)
        build_lazy_caches(model)
        predictor = predictor_of(model, id, record.name, record.version)
        return LoadedModel(predictor, PredictionCost(model))
