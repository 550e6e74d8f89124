"""What a bundle may hold. A change here needs a new format."""

from functools import partial
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from app.data.schema import Column
from app.diagnostics.verdict import Verdict
from app.formula.bases import BASES
from app.formula.binding import STATISTICS
from app.formula.datetime_functions import DATE_PARTS
from app.formula.expressions import COMPARISONS, CONSTANTS, FUNCTIONS, OPERAND_COUNTS
from app.formula.terms import CATEGORICAL_WRAPPERS
from app.modelling.export.packing import unpack_array, unpack_labels
from app.regression.solvers.penalty import Penalty
from app.schemas.fit_request import FitRequest
from app.schemas.models import History, RowResults

MAX_DEPTH = 200
_ARITIES = (
    dict.fromkeys([*FUNCTIONS, *STATISTICS, "(", "negative", "!"], range(1, 2)) | OPERAND_COUNTS
)
_ARITIES |= dict.fromkeys([*COMPARISONS, *"+-*/^&|"], range(2, 3))
_ARITIES |= dict.fromkeys(DATE_PARTS, range(1, 3)) | {"%in%": range(2, 1_002)}
_ARITIES["local_time"] = range(2, 3)


def _tree(node: Any, depth: int = 0) -> Any:
    match node:
        case ["column" | "text", str()]:
            return node
        case ["constant", str(name)] if name in CONSTANTS:
            return node
        case ["number", int() | float() as value]:
            return ["number", float(value)]
        case [str(name), *parts] if len(parts) in _ARITIES.get(name, ()) and depth < MAX_DEPTH:
            return [name, *(_tree(part, depth + 1) for part in parts)]
    raise ValueError("this is no expression of a formula")


def _array(cells: Any, kind: type = float, has_gaps: bool = False) -> Any:
    try:
        found = np.asarray(unpack_array(cells) if isinstance(cells, dict) else cells, float)
    except TypeError:
        found = np.array(np.inf)
    known = np.nan_to_num(found, posinf=np.inf) if has_gaps else found
    if not (found.ndim and np.isfinite(known).all()):
        raise ValueError("give an array of numbers")
    if kind is int and (np.abs(found) > 2**53).any() | (found % 1).any():
        raise ValueError("give whole numbers")
    return found.astype(kind)


def _factor(parts: tuple[Any, ...]) -> Any:
    wrapper, degree = parts[1:3]
    sizes = range(1, BASES[wrapper].MAX_SIZE + 1) if wrapper in BASES else [0]
    if wrapper not in (None, "offset", *BASES, *CATEGORICAL_WRAPPERS) or degree not in sizes:
        raise ValueError("this is no factor of a formula")
    return parts


def _add_default_knots(parts: Any) -> Any:
    """Complete a factor of format 2, which has no knots or boundary knots."""
    return [*parts, [], []] if isinstance(parts, list) and len(parts) == 4 else parts


Count = Annotated[int, Field(ge=0, le=10**15)]
Size = Annotated[float, Field(ge=0)]
Pair = Annotated[list[float], Field(min_length=2, max_length=2)]
Numbers = Annotated[Any, AfterValidator(_array)]
SinglePrecision = Annotated[Any, AfterValidator(partial(_array, kind=np.float32))]
Wholes = Annotated[Any, AfterValidator(partial(_array, kind=int))]
Tree = Annotated[Any, AfterValidator(_tree)]
Knots = Annotated[list[float], Field(max_length=BASES["ns"].MAX_SIZE)]
Part = Annotated[
    tuple[Tree, str | None, int, str | None, Knots, Knots],
    BeforeValidator(_add_default_knots),
    AfterValidator(_factor),
]
Parts = Annotated[list[Part], Field(min_length=1, max_length=2_000)]
Value = tuple[str, Tree, list[Column]]
StoredKeys = tuple[
    Annotated[list[Value], Field(min_length=1, max_length=8)],
    list[Annotated[list[str], Field(min_length=1), BeforeValidator(unpack_labels)] | Numbers],
    list[Wholes],
]


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
class _Closed(TypedDict):
    pass


class StoredLine(_Closed):
    estimates: Numbers
    centred: Numbers


class StoredOls(_Closed):
    n_rows: Annotated[Count, Field(ge=1)]
    weight: Annotated[float, Field(gt=0)]
    log_weight: float
    intercept: bool
    shift: Numbers
    mean: Numbers
    deviation: Numbers
    low: Numbers
    high: Numbers
    kept: Wholes
    aliased: Wholes
    relations: Numbers
    factor: Numbers
    line: StoredLine
    rss: Size
    tss: Size
    trace: Size | None


class StoredCovariance(_Closed):
    df: Annotated[float, Field(gt=0)]
    middle: Numbers | None
    blind: Numbers | None
    corrections: Annotated[Any, AfterValidator(partial(_array, has_gaps=True))] | None


class StoredSpread(_Closed):
    column: Count | None
    drivers: Numbers
    coefficients: Numbers
    probabilities: Numbers
    quantiles: Numbers


class StoredEffects(_Closed):
    effects: Numbers
    sizes: Numbers
    slack: SinglePrecision
    loadings: NotRequired[SinglePrecision | None]
    withheld: NotRequired[Wholes | None]
    effect_variances: NotRequired[Numbers | None]
    n_levels: list[Count]
    tss: Size


class Description(_Closed):
    formula: tuple[Part, list[Parts], bool, list[Part], list[list[Tree]], bool]
    columns: list[Column]
    levels: dict[str, tuple[dict[str, Count], Count, Count]]
    constants: dict[str, list[list[float]]]
    medians: dict[str, float] | None
    indicated: list[str]
    statistics: dict[str, tuple[float, float, float]]
    spanned_margins: NotRequired[list[str]]
    rounding: NotRequired[Literal["applied"]]
    converged: bool
    caveat: str | None
    ranges: dict[str, tuple[float, float, float, Size]]
    positive: list[str]
    na_values: str | None
    has_checks: bool
    scale: Size | None
    robust_r_squared: float | None
    example: dict[str, bool | float | str | None]
    errors: Annotated[list[list[float]], Field(min_length=2, max_length=2)] | None
    response_range: Pair | None
    limits: Pair | None
    penalty: Penalty | None
    weights: Value | None
    spread: StoredSpread | None


class StoredModel(_Closed):
    description: Description
    ols: StoredOls
    line: StoredLine | None
    covariance: StoredCovariance | None
    withheld_directions: NotRequired[Numbers | None]
    absorbed: (
        tuple[StoredEffects, Annotated[list[StoredKeys], Field(min_length=1, max_length=8)]] | None
    )


class StoredGroups(_Closed):
    keys: StoredKeys
    sizes: Wholes
    summaries: Numbers
    members: dict[int, StoredModel]
    packed_members: NotRequired[dict[int, str]]
    pooled: dict[int, str]
    verdicts: dict[int, Verdict]


class Bundle(_Closed):
    kind: Literal["leastwise.bundle"]
    format: int
    request: FitRequest
    results: RowResults
    history: History | None
    model: StoredModel
    groups: StoredGroups | None


SCHEMA = TypeAdapter(Bundle)
MEMBER_SCHEMA = TypeAdapter(StoredModel)
