"""A model as one JSON document: its artifact, less all that would disclose a training row."""

import json
import pickle
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
import orjson
from pydantic import ValidationError

from app.arrays import Ints
from app.data.scanning.table import build_table_limits
from app.data.schema import check_limit
from app.errors import InvalidError, LeastwiseError
from app.jsontext import Body, as_stored, fields_of, to_json
from app.modelling.artifact import (
    Artifact,
    from_artifact,
    restored_formula,
    restored_keys,
    stored_keys,
    to_artifact,
)
from app.modelling.estimation import Outcome
from app.modelling.export import soundness
from app.modelling.export.bundle_schema import MEMBER_SCHEMA, SCHEMA, StoredGroups, StoredModel
from app.modelling.export.packing import (
    count_plain_bytes,
    pack_array,
    pack_bytes,
    pack_labels,
    unpack_bytes,
)
from app.modelling.export.redaction import get_level_counts, redact_model, redact_results
from app.modelling.finished_fit import Fit
from app.modelling.fitted_model import FittedModel
from app.modelling.groups import Groups
from app.modelling.recipe import Recipe
from app.modelling.results import own_results
from app.regression.absorption import count_level_rows
from app.schemas.models import FitResult, RowResults
from app.schemas.predict_options import PredictOptions
from app.settings import Settings

KIND = "leastwise.bundle"
MAX_BODY_MULTIPLE = 16
"""Of `max_body_bytes`. By default that holds the most fixed effects or summaries of any fit."""
MAX_PLAIN_MEMBER_BYTES = 1 << 20


def get_max_bundle_bytes(settings: Settings) -> int:
    return MAX_BODY_MULTIPLE * settings.max_body_bytes


def check_size(document: bytes, settings: Settings) -> None:
    """Limit a bundle, and more tightly the part of it that takes much memory to parse."""
    check_limit(len(document), get_max_bundle_bytes(settings), "The bundle has", "bytes")
    if len(document) > settings.max_body_bytes:
        plain_size = count_plain_bytes(document)
        check_limit(plain_size, settings.max_body_bytes, "The bundle has", "bytes of plain JSON")
    build_table_limits(settings).check_json_size(document)


def to_bundle(fit: Fit, format: int) -> bytes:
    model = fit.prepared(PredictOptions(interval="adaptive")).model
    model = redact_model(model, _count_level_rows(fit, model))
    result = cast(Body, fit.result())
    results = cast(RowResults, {name: result[name] for name in RowResults.__annotations__})
    bundle = {
        "kind": KIND,
        "format": format,
        "request": model.recipe.request | {"exclude_rows": None},
        "results": redact_results(results),
        "history": fit.history() if result["solver"]["epochs"] is not None else None,
        "model": _pack_model(model),
        "groups": model.groups and _pack_groups(model.groups),
    }
    return _dump_json(bundle)


def from_bundle(text: bytes, newest: int, settings: Settings) -> Outcome:
    """Read a bundle, which is untrusted: it must have the schema, be consistent, and predict."""
    check_size(text, settings)
    try:
        # orjson reserves twelve times a document's size, even for one that is mostly strings.
        document = orjson.loads(text) if len(text) <= settings.max_body_bytes else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _invalid(f"it is not JSON ({error})") from None
    if not (isinstance(document, dict) and document.get("kind") == KIND):
        raise _invalid(f"it is no object whose kind is {KIND}")
    if isinstance(format := document.get("format"), int) and format > newest:
        raise InvalidError(
            "newer_format", "A newer Leastwise wrote this bundle. Upgrade to import it."
        )
    try:
        bundle = SCHEMA.validate_python(document)
        with np.errstate(all="ignore"):
            recipe = replace(Recipe.of(bundle["request"].model_dump()), dataset_id="")
            model = replace(_unpack_model(bundle["model"], recipe, settings), has_checks=True)
            if given := bundle["groups"]:
                model = _with_groups(model, given, settings)
            soundness.try_out(model)
            result = cast(FitResult, as_stored({**own_results(model), **bundle["results"]}))
    except ValidationError as invalid:
        first = invalid.errors()[0]
        place = ".".join(str(part)[:40] for part in first["loc"] if "[" not in str(part))
        raise _invalid(f"at {place}: {first['msg'].removeprefix('Value error, ')}") from None
    except LeastwiseError as error:
        raise _invalid(error.detail.rstrip(".")) from None
    except ArithmeticError, AttributeError, LookupError, TypeError, ValueError:
        raise _invalid("its parts do not fit together") from None
    return Outcome(model, result, None, bundle["history"])


def _count_level_rows(fit: Fit, model: FittedModel) -> Ints | None:
    """Return the rows of each fixed-effect level, from the dataset if the model lacks them."""
    counts = get_level_counts(model)
    if counts is not None or model.absorbed is None or model.is_automatic or not fit.has_rows:
        return counts
    training = fit.training()
    assert training.levels is not None
    return count_level_rows(training.selection.train.select_from(training.levels))


def _dump_json(value: Body) -> bytes:
    return orjson.dumps(value, pack_array, orjson.OPT_NON_STR_KEYS)


def _pack_model(model: FittedModel) -> Body:
    return _pack_artifact(to_artifact(replace(model, groups=None)))


def _pack_artifact(stored: Artifact) -> Body:
    description = orjson.loads(stored["description"])
    del description["recipe"], stored["split"], stored["groups"]
    if stored["absorbed"]:
        effects, *keys = stored["absorbed"]
        del effects["row_counts"]
        stored["absorbed"] = [effects, list(map(_pack_keys, keys))]
    return stored | {"description": description}


def _unpack_model(packed: StoredModel, recipe: Recipe, settings: Settings) -> FittedModel:
    stored = cast(Body, dict(packed))
    description = packed["description"]
    soundness.check_limits(description, restored_formula(list(description["formula"])), settings)
    ols = stored["ols"]
    width = len(ols["shift"]) - 1
    ols["relations"] = ols["relations"].reshape(len(ols["aliased"]), width)  # [] has no width.
    stored["description"] = to_json(description)
    stored |= {"split": None, "groups": None}
    if absorbed := packed["absorbed"]:
        stored["absorbed"] = [absorbed[0], *map(_unpack_keys, absorbed[1])]
    model = from_artifact(stored, settings.max_design_width, recipe)
    soundness.check_model(model, settings)
    return model


def _pack_groups(groups: Groups) -> Body:
    packed = fields_of(groups) | {"keys": _pack_keys(stored_keys(groups.keys))}
    del packed["artifacts"]
    artifacts = groups.artifacts
    members = ((code, _pack_artifact(pickle.loads(data))) for code, data in artifacts.items())
    if sum(map(len, artifacts.values())) <= MAX_PLAIN_MEMBER_BYTES:
        return packed | {"members": dict(members)}
    texts = {code: pack_bytes(_dump_json(member)) for code, member in members}
    return packed | {"members": {}, "packed_members": texts}


def _with_groups(pooled: FittedModel, packed: StoredGroups, settings: Settings) -> FittedModel:
    artifacts = {}
    for code, stored in _iterate_members(packed, settings):
        member = _unpack_model(stored, pooled.recipe, settings)
        soundness.check_member(pooled, member)
        artifacts[code] = pickle.dumps(to_artifact(member, has_recipe=False))
    keys = restored_keys(_unpack_keys(packed["keys"]))
    groups = Groups(
        keys, packed["sizes"], packed["summaries"], artifacts, packed["pooled"], packed["verdicts"]
    )
    soundness.check_groups(pooled, groups)
    return replace(pooled, groups=groups)


def _iterate_members(packed: StoredGroups, settings: Settings) -> Iterator[tuple[int, StoredModel]]:
    """Yield each group's model. Packed ones are parsed one at a time, to bound the memory."""
    yield from packed["members"].items()
    for code, text in packed.get("packed_members", {}).items():
        document = unpack_bytes(text)
        check_size(document, settings)
        yield code, MEMBER_SCHEMA.validate_python(orjson.loads(document))


def _pack_keys(keys: list[Any]) -> list[Any]:
    parts, distinct, joined = keys
    distinct = [
        pack_labels(orjson.loads(values)) if isinstance(values, bytes) else values
        for values in distinct
    ]
    return [parts, distinct, joined]


def _unpack_keys(keys: Any) -> list[Any]:
    parts, distinct, joined = keys
    distinct = [to_json(values) if isinstance(values, list) else values for values in distinct]
    return [as_stored(parts), distinct, joined]


def _invalid(reason: str) -> InvalidError:
    detail = (
        f"The bundle cannot be used: {reason}. Send what /export?format=bundle gave, unchanged."
    )
    return InvalidError("invalid_bundle", detail)
