"""Making a dataset from Parquet files that an operator has put under imports/ in the store."""

import re
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from app.data.ingest import ingest_parquet
from app.data.names import quote, quote_all
from app.data.options import ReadOptions
from app.data.readers.parquet import is_parquet_start
from app.data.scanning.progress import Progress
from app.errors import InvalidError, notice
from app.jsontext import Body
from app.services.backend import Backend
from app.services.datasets import catalog
from app.services.jobs import Admitted, Jobs
from app.services.resources import Idempotency
from app.storage.tables import datasets

ROOT = "imports"
BYTES_PER_CELL = 32
_SEGMENT = re.compile(r"[^/\\:%\x00-\x1f\x7f]{1,255}")


def find_files(backend: Backend, source: str) -> list[str]:
    """Return the keys of the file, or of the files in the folder, that `source` names."""
    segments = source.removeprefix(f"{ROOT}/").removesuffix("/").split("/")
    if not all(_SEGMENT.fullmatch(part) and part not in (".", "..") for part in segments):
        raise InvalidError(
            "invalid_source",
            f"source must be a plain path under {ROOT}/ in the store, such as sales/2026.",
        )
    path = "/".join([ROOT, *segments])
    # Writers' temporary files and marks start with a dot or an underscore.
    keys = [k for k, _ in backend.store.list(path) if not re.search("/[._]", k.removeprefix(path))]
    keys = keys or [path] * backend.store.has(path)
    if (folder := backend.store.directory) is not None:
        root = (folder / ROOT).resolve()
        if not all((folder / key).resolve().is_relative_to(root) for key in keys):
            raise InvalidError("invalid_source", f"A link in source leads out of {ROOT}/.")
    if not keys:
        raise InvalidError("source_not_found", f"There is no file at {quote(path)}.")
    return sorted(keys, key=lambda key: re.sub("[0-9]+", lambda n: n[0].zfill(20), key))


def submit(
    jobs: Jobs, source: str, name: str | None, options: ReadOptions, key: str | None
) -> tuple[str, bool]:
    request = {"source": source, "options": options.model_dump(exclude_none=True)}

    def admit() -> Admitted:
        find_files(jobs.backend, source)
        return Admitted({"name": name, "request": request})

    return jobs.submit(datasets, Idempotency.of(key, name, request), admit)


def run(backend: Backend, request: Body, progress: Progress) -> Body:
    """The rows are copied, so later changes to the files cannot reach the dataset."""
    keys, skipped = _parquet_files(backend, find_files(backend, request["source"]))
    progress.begin_stage(0.95)

    def opened(index: int) -> BinaryIO:
        progress.report()
        return _open(backend, keys[index])

    sources = [partial(opened, index) for index in range(len(keys))]
    # Imports are for data past the upload limit, so their size follows the limit on cells.
    most = max(backend.limits.max_decoded_bytes, BYTES_PER_CELL * backend.limits.max_cells)
    limits = replace(backend.limits, max_decoded_bytes=most)
    with backend.scratch() as typed:
        info = ingest_parquet(sources, typed, ReadOptions(**request["options"]), limits)
        if any("=" in key.rpartition("/")[0] for key in keys):
            message = "Values in folder names, such as year=2026, were not made into columns."
            info.warnings.append(notice("partition_columns_ignored", message))
        if skipped:
            message = f"Files that are not Parquet were skipped: {quote_all(skipped)}."
            info.warnings.append(notice("files_skipped", message))
        progress.begin_stage(1.0)
        return catalog.stored_values(info, backend.keep(typed, "datasets"))


def _parquet_files(backend: Backend, keys: list[str]) -> tuple[list[str], list[str]]:
    """Return the files to read and the others. Hive gives its files no suffix."""

    def is_parquet(key: str) -> bool:
        with _open(backend, key) as file:
            return is_parquet_start(file.read(16))

    found = {key: key.endswith(".parquet") or is_parquet(key) for key in keys}
    if not any(found.values()):
        raise InvalidError("source_not_found", f"None of {quote_all(keys)} is a Parquet file.")
    return [key for key in keys if found[key]], [key for key in keys if not found[key]]


def _open(backend: Backend, key: str) -> BinaryIO:
    try:
        return backend.store.open(key)
    except FileNotFoundError:
        detail = f"{quote(key)} was removed during the import."
        raise InvalidError("source_not_found", detail) from None
