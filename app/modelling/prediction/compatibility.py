"""Whether a model can replace another without breaking its callers."""

from collections.abc import Iterator

from app.data.names import match_name, quote, quote_all
from app.data.options import ReadOptions
from app.data.schema import Column
from app.formula.group_index import GroupIndex
from app.formula.levels import UNSEEN_CODE, Levels, convert_to_labels
from app.modelling.fitted_model import FittedModel
from app.modelling.prediction.predictor import Predictor
from app.schemas.predict_options import PredictOptions

_WITH_WEIGHTS = PredictOptions(interval="prediction")


def find_breaking_changes(old: Predictor, new: Predictor) -> list[str]:
    """Describe each way in which `new` rejects, or reads differently, a row that `old` answers."""
    return [
        *_compare_targets(old.model, new.model),
        *_compare_inputs(old, new),
        *_compare_missing_values(old.model, new.model),
        *_compare_levels(old, new),
    ]


def _compare_targets(old: FittedModel, new: FittedModel) -> Iterator[str]:
    if not match_name(new.target, [old.target]):
        yield f"predicts {quote(new.target)}, not {quote(old.target)}"
        return
    for old_column, new_column in zip(old.targets, new.targets, strict=False):
        if _format_unit(old_column) != _format_unit(new_column):
            yield f"predicts {_describe_unit_change(old_column, new_column)}"


def _compare_inputs(old: Predictor, new: Predictor) -> Iterator[str]:
    old_columns = {column.name: column for column in old.layout_for(_WITH_WEIGHTS).columns}
    added_names = []
    for column in new.layout_for(_WITH_WEIGHTS).columns:
        name = match_name(column.name, old_columns)
        if name is None or (column in new.layout.columns and name not in old.layout.names):
            added_names.append(column.name)
        else:
            yield from _compare_columns(old_columns[name], column)
    if added_names:
        yield f"needs {quote_all(added_names)}"


def _compare_columns(old: Column, new: Column) -> Iterator[str]:
    """Yield the differences in how two models read one input's cells."""
    name = quote(old.name)
    if old.type != new.type:
        yield f"takes {name} as a {new.type}, not a {old.type}"
        return
    if _format_unit(old) != _format_unit(new):
        yield f"takes {_describe_unit_change(old, new)}"
    if old.date_order not in (None, new.date_order):
        yield f"does not read {name} with date_order {old.date_order}"
    if old.decimal not in (None, new.decimal or "."):
        yield f"does not read {name} with the decimal mark {quote(old.decimal or '')}"
    follows_offsets = old.has_utc_offsets and new.has_utc_offsets
    if old.zone and new.zone and old.zone != new.zone and not follows_offsets:
        yield f"reads {name} in the time zone {quote(new.zone)}, not {quote(old.zone)}"


def _format_unit(column: Column) -> str:
    return f"{column.prefix}{column.unit or ''}{column.suffix}".strip()


def _describe_unit_change(old: Column, new: Column) -> str:
    old_unit, new_unit = (quote(_format_unit(column) or "none") for column in (old, new))
    return f"{quote(old.name)} with the unit {new_unit}, not {old_unit}"


def _compare_missing_values(old: FittedModel, new: FittedModel) -> Iterator[str]:
    if old.recipe.missing == "impute" and new.recipe.missing != "impute":
        yield "does not impute missing values"
    old_codes, new_codes = (
        sorted(set(ReadOptions(na_values=model.na_values).missing_cells)) for model in (old, new)
    )
    if old_codes != new_codes:
        old_text, new_text = (quote_all(codes) or "none" for codes in (old_codes, new_codes))
        yield f"has the na_values {new_text}, not {old_text}"


def _compare_levels(old: Predictor, new: Predictor) -> Iterator[str]:
    """Yield the levels that `new` rejects. With `min_level_count` it accepts every level."""
    if new.model.recipe.min_level_count:
        return
    old_levels = _collect_levels(old.model)
    for name, levels in _collect_levels(new.model).items():
        old_name = match_name(name, old_levels)
        if old_name and not old.model.recipe.min_level_count:
            labels = old_levels[old_name].counts
            if lost := [label for label in labels if levels.find_code(label) == UNSEEN_CODE]:
                yield f"lacks these levels of {quote(name)}: {quote_all(lost)}"
        elif _accepts_any_value(old, old_name or name):
            yield f"rejects unseen levels of {quote(name)}"


def _accepts_any_value(old: Predictor, name: str) -> bool:
    """Whether `name` is an input of `old` that can have values outside any list of levels."""
    columns = {column.name: column for column in old.layout.columns}
    match = match_name(name, columns)
    return match is not None and columns[match].type != "boolean"


def _collect_levels(model: FittedModel) -> dict[str, Levels]:
    """Return the levels of each category and fixed effect, by its name."""
    levels = {name: model.encoder.state.levels[name] for name in model.encoder.categories}
    return levels | {keys.name: _convert_to_levels(keys) for keys in model.effects}


def _convert_to_levels(keys: GroupIndex) -> Levels:
    values = keys.distinct[0]
    if len(keys.parts) > 1:
        labels = [keys.format_label(code) for code in range(len(keys))]
    elif isinstance(values, list):
        labels = values
    else:
        labels = convert_to_labels(values, keys.parts[0].as_column).values
    return Levels(dict.fromkeys(labels, 1))
