"""Tensors and other unnamed arrays, as a model's inputs."""

import math
import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import orjson
import simdjson

from app.data.frame import Frame
from app.data.names import match_name, quote, quote_all
from app.data.options import ReadOptions
from app.data.parsed import read_cells, read_columns
from app.data.schema import BodyLimits, TableLimits
from app.data.widening import restore_decimals
from app.errors import InvalidError
from app.modelling.prediction.predictor import Predictor
from app.schemas.predict_options import PredictOptions

TensorCells = Sequence[Any] | np.ndarray

FEW_CELLS, FEW_BYTES = 2_000, 8_000
_DTYPES = {
    "BOOL": "?",
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}
_NARROW_FLOATS = {name: np.dtype(_DTYPES[name]) for name in ("FP16", "FP32")}


def bad_input(detail: str) -> InvalidError:
    return InvalidError("invalid_request", detail)


def parse_tensors(text: bytes) -> Any:
    """Parse a request. A long list of floats becomes an array, and never Python's objects."""
    if len(text) > FEW_BYTES:
        with suppress(ValueError, TypeError, LookupError, RuntimeError, AttributeError):
            document: Any = simdjson.Parser().parse(text)
            inputs = list(map(_with_array, document["inputs"]))
            return _plain(document, "inputs") | {"inputs": inputs}
    return orjson.loads(text)


def _with_array(tensor: Any) -> dict[str, Any]:
    data = tensor["data"]
    if tensor["datatype"] in ("FP32", "FP64"):
        with suppress(TypeError):  # It has a null, or text.
            floats = np.frombuffer(data.as_buffer(of_type="d"))
            if len(floats) == len(data) and not isinstance(data[0], simdjson.Array):
                return _plain(tensor, "data") | {"data": floats}
    return dict(tensor.as_dict())


def _plain(parsed: Any, but: str) -> dict[str, Any]:
    parts = ((key, parsed[key]) for key in parsed if key != but)
    return {k: orjson.loads(v.mini) if hasattr(v, "mini") else v for k, v in parts}


def by_position(
    cells: TensorCells, width: int, predictor: Predictor, reading: ReadOptions
) -> Frame:
    """Read a row-major matrix whose columns are in the order of the model's schema."""
    names, weights = predictor.layout.names, predictor.model.weights
    if weights and len(names) < width == len(predictor.layout.with_columns(weights.columns).names):
        columns = {name: cells[index::width] for index, name in enumerate(names)}
        return read_columns(columns, predictor.layout, reading)[0]
    if width != len(names) or not width:
        needed = f"{len(names)} columns, in the order {quote_all(names)}"
        raise bad_input(f"The model takes {needed}, but a row has {width}.")
    return read_cells(cells, predictor.layout, reading)


def flatten(rows: list[Any]) -> tuple[list[Any], int]:
    """Return the cells of a list of equally long lists, and that length."""
    if set(map(type, rows)) != {list} or len(set(map(len, rows))) != 1:
        raise bad_input("Rows must be lists of one length.")
    return list(chain.from_iterable(rows)), len(rows[0])


def tensor_frame(
    inputs: Any,
    binary: memoryview,
    predictor: Predictor,
    options: PredictOptions,
    limits: TableLimits,
) -> Frame:
    """Read one tensor per named column, or one [n, k] tensor that holds them all."""
    if type(inputs) is not list or not inputs:
        raise bad_input("inputs must be a list of tensors.")
    tensors, layout = [], predictor.layout_for(options)
    for tensor in inputs:
        name, shape, cells, binary = _read(tensor, binary, limits)
        tensors.append((name, len(shape) < 2 or shape[1] == 1, cells))
    if binary:
        raise bad_input(f"{len(binary)} bytes follow the last binary tensor.")
    if len(tensors) == 1 and not (tensors[0][1] and match_name(name, layout.names)):
        width = shape[-1] if len(shape) == 2 or (shape and len(layout.names) > 1) else 1
        return by_position(cells, width, predictor, predictor.reading())
    columns = {name: cells for name, is_column, cells in tensors if is_column}
    if len(columns) < len(tensors):
        raise bad_input("Each named column must be given once, with shape [n] or [n, 1].")
    return read_columns(columns, layout, predictor.reading())[0]


def _read(
    tensor: Any, binary: memoryview, limits: TableLimits
) -> tuple[str, list[int], TensorCells, memoryview]:
    fields = tensor if type(tensor) is dict else {}
    name, shape, datatype = fields.get("name"), fields.get("shape"), fields.get("datatype")
    if type(name) is not str or type(shape) is not list or type(datatype) is not str:
        raise bad_input("Each input needs a name, a shape and a datatype.")
    if len(shape) > 2 or not all(type(size) is int and size >= 0 for size in shape):
        raise bad_input(f"The shape of {quote(name)} must be [n] or [n, k].")
    if datatype not in _DTYPES and datatype != "BYTES":
        raise bad_input(f"The datatype of {quote(name)} must be BYTES, {', '.join(_DTYPES)}.")
    if math.prod(shape) > FEW_CELLS:
        BodyLimits.from_table_limits(limits).check_shape(shape[0], math.prod(shape[1:]))
    cells: TensorCells
    data, parameters = fields.get("data"), fields.get("parameters")
    size = parameters.get("binary_data_size") if type(parameters) is dict else None
    if type(data) is np.ndarray:
        cells = restore_decimals(data, _NARROW_FLOATS[datatype]) if datatype == "FP32" else data
    elif type(data) is list:
        cells = data
        if data and type(data[0]) is list:
            cells, width = flatten(data)
            if [len(data), width] != shape:
                nesting = [len(data), width]
                raise bad_input(f"{quote(name)} is nested as {nesting}, but has shape {shape}.")
        if datatype in _NARROW_FLOATS and {float, int}.issuperset(map(type, cells)):
            cells = restore_decimals(np.array(cells, np.float64), _NARROW_FLOATS[datatype])
    elif type(size) is int and 0 <= size <= len(binary):
        cells, binary = _decode(binary[:size], datatype, name), binary[size:]
    else:
        raise bad_input(f"{quote(name)} needs data, or as many bytes as its binary_data_size.")
    if len(cells) != math.prod(shape):
        raise bad_input(f"{quote(name)} has {len(cells)} values, which does not fit shape {shape}.")
    return name, shape, cells, binary


def _decode(raw: memoryview, datatype: str, name: str) -> TensorCells:
    try:
        if datatype != "BYTES":
            return np.frombuffer(raw, _DTYPES[datatype])
        texts, start = [], 0
        while start < len(raw):
            (length,) = struct.unpack_from("<I", raw, start)
            texts.append(struct.unpack_from(f"{length}s", raw, start + 4)[0].decode())
            start += 4 + length
        return texts
    except ValueError, struct.error:
        raise bad_input(f"The bytes of {quote(name)} are not whole {datatype} values.") from None
