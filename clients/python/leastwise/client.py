"""The way in."""

from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote

import pandas as pd

from leastwise.datasets import Dataset, Table, id_of, upload
from leastwise.errors import pass_on_warnings
from leastwise.models import Model, alias_path, fitted, frame_of
from leastwise.session import Session


@dataclass(frozen=True)
class Comparison:
    """`difference` is the best model's RMSE less the runner-up's, with its interval."""

    best: Model
    decisive: bool
    message: str
    difference: dict[str, float | None]
    basis: str
    table: pd.DataFrame


class Client:
    """Calls that fail in passing are tried `retries` more times, and never take effect twice."""

    def __init__(
        self,
        url: str = "http://localhost:8000",
        key: str | None = None,
        *,
        timeout: float = 600,
        retries: int = 4,
        progress: bool = True,
    ) -> None:
        self._session = Session(url, key, timeout, retries, progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._session.http.close()

    def upload(self, table: Table, name: str | None = None, **options: Any) -> Dataset:
        """`options` are those of reading, such as `decimal=","`."""
        return upload(self._session, table, options | {"name": name})

    def dataset(self, reference: str) -> Dataset:
        found = self._session.json("GET", f"/v1/datasets/{quote(reference, '')}")
        return Dataset(self._session, found)

    def datasets(self, name: str | None = None) -> list[Dataset]:
        found = self._session.items("/v1/datasets", name=name)
        return [Dataset(self._session, each) for each in found]

    def fit(self, table: Table | Dataset, formula: str | None = None, **options: Any) -> Model:
        """`options` are the fields of `POST /v1/models`, such as `target` and `method="auto"`."""
        request = options | {"dataset_id": id_of(self._session, table), "formula": formula}
        return fitted(self._session, request)

    def model(self, reference: str) -> Model:
        """Take an id, a `name`, `name:3` or `name@alias`."""
        return Model(self._session, self._session.json("GET", f"/v1/models/{quote(reference, '')}"))

    def models(self, name: str | None = None, **filters: Any) -> pd.DataFrame:
        found = self._session.items("/v1/models", name=name, view="brief", **filters)
        return frame_of(list(found), "id")

    def compare(
        self, *models: Model | str, on: Table | Dataset | None = None, where: str | None = None
    ) -> Comparison:
        given = [each if isinstance(each, Model) else self.model(each) for each in models]
        references = [f"{each.name}:{each.version}" if each.name else each.id for each in given]
        request = {
            "models": references,
            "where": where,
            "dataset_id": None if on is None else id_of(self._session, on),
        }
        found = pass_on_warnings(self._session.json("POST", "/v1/comparisons", request))
        advice = found["recommendation"]
        rows = [
            {key: row[key] for key in ("ref", "formula", "rank")} | row["metrics"]
            for row in found["models"]
        ]
        best = given[references.index(advice["ref"])]
        return Comparison(
            best,
            advice["decisive"],
            advice["message"],
            advice["difference"],
            found["basis"],
            frame_of(rows, "ref"),
        )

    def import_model(self, bundle: str | bytes, name: str | None = None) -> Model:
        """Take what `Model.export()` gave."""
        content = bundle.encode() if isinstance(bundle, str) else bundle
        made = self._session.create("/v1/models/import", content, {"name": name})
        return Model(self._session, made)

    def aliases(self, name: str) -> dict[str, int]:
        found = self._session.items(f"/v1/models/{quote(name, '')}/aliases")
        return {each["alias"]: each["version"] for each in found}

    def history(self, name: str, alias: str) -> pd.DataFrame:
        return pd.DataFrame(self._session.items(f"{alias_path(name, alias)}/history"))

    def roll_back(self, name: str, alias: str) -> Model:
        """Return the model that the alias then points at."""
        path = alias_path(name, alias)
        expected = {"expected_version": self._session.json("GET", path)["version"]}
        self._session.send("POST", f"{path}/rollback", body=expected, done=["alias_moved"])
        return self.model(f"{name}@{alias}")

    def delete_alias(self, name: str, alias: str) -> None:
        self._session.delete(alias_path(name, alias))

    def prune(self, name: str, keep_last: int) -> list[int]:
        """Return the versions that were deleted."""
        found = self._session.json("DELETE", "/v1/models", name=name, keep_last=keep_last)
        return list(found["deleted"])
