"""Models out of the service, and into it."""

import hashlib
from functools import partial

from app.errors import LeastwiseError, TooLargeError
from app.modelling.export.bundle import check_size, from_bundle, to_bundle
from app.modelling.export.javascript import as_javascript
from app.modelling.export.prediction_tree import prediction_tree
from app.modelling.export.sql import as_sql
from app.schemas.exports import ExportRequest
from app.schemas.models import Model
from app.services import fit_job, resources
from app.services.registry import models
from app.services.registry.loaded import LoadedModels
from app.services.resources import Idempotency
from app.services.stored_fit import StoredFit
from app.storage import tables
from app.storage.artifacts import FORMAT


def export(fit: StoredFit, request: ExportRequest) -> bytes:
    if request.format == "bundle":
        return _export_bundle(fit)
    tree = prediction_tree(fit.predictor, request.options)
    if request.dialect:
        return as_sql(tree, request, _list_training_columns(fit)).encode()
    return as_javascript(tree, fit.predictor.id).encode()


def _list_training_columns(fit: StoredFit) -> list[str]:
    """Return the columns of the model's dataset, or only its own if that cannot be read."""
    try:
        return list(fit.table().columns)
    except LeastwiseError:
        return [*fit.predictor.layout.names, *fit.predictor.model.encoder.formula.targets]


def _export_bundle(fit: StoredFit) -> bytes:
    """Return a bundle only if a deployment with the same settings would import it."""
    bundle = to_bundle(fit, FORMAT)
    try:
        check_size(bundle, fit.backend.settings)
    except TooLargeError:
        detail = (
            f"The bundle has {len(bundle):,} bytes, which is too large to import. Raise "
            "LEASTWISE_MAX_BODY_BYTES in this deployment and in the one that imports it."
        )
        raise TooLargeError("too_large", detail) from None
    return bundle


def import_bundle(loaded: LoadedModels, bundle: bytes, name: str | None, key: str | None) -> Model:
    backend = loaded.backend
    retry = Idempotency.of(key, name, hashlib.sha256(bundle).hexdigest())
    if not (id := resources.earlier_attempt(backend.database, tables.models, retry)):
        done = from_bundle(bundle, FORMAT, backend.settings)
        values = fit_job.kept(backend, done) | {"name": name, "request": done.model.recipe.request}
        number = partial(models.give_version, backend.database)
        id = resources.insert_ready(backend, tables.models, values, retry, number)
        loaded.invalidate(name)
    return models.get(backend, id)
