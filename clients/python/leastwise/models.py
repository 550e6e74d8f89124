"""A fitted model, and all that can be asked of it."""

import html
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict
from urllib.parse import quote

import numpy as np
import pandas as pd

from leastwise.datasets import Dataset, Table, as_arrow, id_of
from leastwise.errors import Json, LeastwiseError, pass_on_warnings
from leastwise.session import Session, parse_error

Grade = Literal["pass", "warn", "fail"]
ANSWERS = {"prediction": "predictions", "lower": "lower", "upper": "upper"}
BATCH_BYTES = 8 << 20


class Verdict(TypedDict):
    status: Grade
    primary: str | None
    message: str
    trust: NotRequired[dict[Literal["predictions", "intervals", "coefficients"], Grade]]


@dataclass(frozen=True)
class Remedy:
    """`gain` is the share by which it lowers cross-validated RMSE, if it moves the line."""

    check: str
    description: str
    gain: float | None
    request: Json = field(repr=False)


@dataclass(frozen=True)
class Report:
    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.html, "utf-8")

    def _repr_html_(self) -> str:
        page = html.escape(self.html.replace('href="#', 'href="about:srcdoc#'))
        style = "width: 100%; height: 45rem; border: 0"
        return f'<iframe sandbox title="Report" srcdoc="{page}" style="{style}"></iframe>'


class Model:
    """`json` is the service's whole reply."""

    def __init__(self, session: Session, json: Json) -> None:
        self._session, self.json = session, json
        self.id: str = json["id"]
        self.name: str | None = json["name"]
        self.version: int | None = json["version"]
        self.formula: str = json["formula"]
        self._path = f"/v1/models/{self.id}"

    def __repr__(self) -> str:
        return f"<Model {f'{self.name}:{self.version}' if self.name else self.id}: {self.formula}>"

    def _repr_html_(self) -> str:
        if not self.json["dataset_id"]:  # An imported model has no report.
            return str(self.coefficients.to_html())
        return self.report()._repr_html_()

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for each term."""
        return frame_of(self.json["coefficients"], "term")

    @property
    def metrics(self) -> pd.DataFrame:
        return pd.DataFrame.from_dict({k: v for k, v in self.json["metrics"].items() if v}, "index")

    @property
    def verdict(self) -> Verdict:
        found: Verdict = self.json["verdict"] or self._ask("assumptions")["verdict"]
        return found

    def checks(self) -> pd.DataFrame:
        return frame_of(self._ask("assumptions")["checks"], "name")[["title", "status", "message"]]

    def remedies(self) -> list[Remedy]:
        """Those that are refits. The primary failure's come first, and the best of each check's."""
        found = self._ask("assumptions")
        checks = sorted(
            found["checks"],
            key=lambda c: (c["name"] != found["verdict"]["primary"], c["status"] != "fail"),
        )
        return [
            Remedy(c["name"], r["description"], r.get("gain"), r["request"])
            for c in checks
            for r in c["remedies"]
            if r["request"]
        ]

    def apply(self, remedy: Remedy | None = None) -> Model:
        """Fit a remedy, by default the first, as this name's next version."""
        if not (remedy := remedy or next(iter(self.remedies()), None)):
            raise LeastwiseError("no_remedy", "No check of this model has a remedy to fit.")
        return fitted(self._session, remedy.request | {"name": self.name})

    def predict(
        self,
        table: Table | Mapping[str, Any] | pd.Series,
        interval: Literal["confidence", "prediction", "adaptive"] | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Take a table, or one row as a mapping or Series. Bounds are NaN without an `interval`."""
        query = options | {"interval": interval}
        if not isinstance(table, pd.DataFrame):
            body = dict(table) if isinstance(table, Mapping | pd.Series) else Path(table)
            return self._predicted(body, query)
        step = max(len(table) * BATCH_BYTES // max(int(table.memory_usage(deep=True).sum()), 1), 1)
        step, parts = min(step, 500_000), []
        for start in range(0, max(len(table), 1), step):
            try:
                parts.append(self._predicted(as_arrow(table.iloc[start : start + step]), query))
            except LeastwiseError as error:
                if start and error.errors:
                    error.detail += f" (That counts from row {start:,} of the table.)"
                    error.errors = [cell | {"row": cell["row"] + start} for cell in error.errors]
                raise
        return (pd.concat(parts) if parts[1:] else parts[0]).set_axis(table.index)

    def evaluate(self, table: Table | Dataset, **options: Any) -> Json:
        """`drift` and any `slices` are DataFrames."""
        found = self._ask("evaluate", options | {"dataset_id": id_of(self._session, table)})
        slices = found["slices"] and [
            {"key": s["key"], **s["metrics"], "coverage": s["coverage"]} for s in found["slices"]
        ]
        return found | {
            "drift": frame_of(found["drift"], "column"),
            "slices": slices and frame_of(slices, "key"),
        }

    def score(self, table: Table | Dataset, **options: Any) -> Dataset:
        request = options | {"dataset_id": id_of(self._session, table)}
        return Dataset(self._session, self._session.create(f"{self._path}/score", request))

    def hypotheses(self, *equations: str, level: float | None = None) -> pd.DataFrame:
        """The test of them all together is in `attrs["joint"]`."""
        found = self._ask("hypotheses", {"hypotheses": equations, "level": level})
        table = frame_of(found["items"], "hypothesis")
        table.attrs["joint"] = found["joint"]
        return table

    def effects(self, variable: str, **options: Any) -> pd.DataFrame:
        """A number's average slope, or the differences between a category's levels."""
        return frame_of(self._ask("effects", options | {"variable": variable})["items"], "contrast")

    def means(self, variable: str, **options: Any) -> pd.DataFrame:
        return frame_of(self._ask("effects", options | {"variable": variable})["means"], "level")

    def covariance(self) -> pd.DataFrame:
        found = self._ask("covariance")
        return pd.DataFrame(found["matrix"], found["terms"], found["terms"], float)

    def anova(self) -> pd.DataFrame:
        return frame_of(self._ask("anova")["items"], "term")

    def groups(self) -> pd.DataFrame:
        """Return a row for each coefficient of each group.

        A key that is named like a result column, such as `term`, gets the prefix `group_`.
        """
        keys = []
        results = []
        for group in self._session.items(f"{self._path}/groups"):
            for coefficient in group["coefficients"]:
                keys.append(group["key"])
                results.append({"pooled": group["pooled"]} | coefficient)
        table = pd.DataFrame(results)
        key_table = pd.DataFrame(keys)
        for position, (name, values) in enumerate(key_table.items()):
            label = name
            while label in table or (label != name and label in key_table):
                label = f"group_{label}"
            table.insert(position, label, values)
        return table

    def summary(self) -> str:
        return self._session.send("GET", f"{self._path}/summary").text

    def report(self) -> Report:
        return Report(self._session.send("GET", f"{self._path}/report").text)

    def export(
        self, format: Literal["bundle", "sql", "javascript"] = "bundle", **options: Any
    ) -> str:
        return self._session.send("GET", f"{self._path}/export", options | {"format": format}).text

    def promote(
        self, alias: str, *, expected_version: int | None = None, force: bool = False
    ) -> None:
        """Point an alias of this model's name at it."""
        if not self.name:
            raise LeastwiseError("no_name", "Only a model that was fitted with a name has aliases.")
        path = alias_path(self.name, alias)
        move = {"version": self.version, "expected_version": expected_version, "force": force}
        reply = self._session.send("PUT", path, body=move, done=["alias_moved"])
        if reply.is_error and self._session.json("GET", path)["model_id"] != self.id:
            raise parse_error(reply)

    def delete(self) -> None:
        self._session.delete(self._path)

    def _ask(self, leaf: str, question: Json | None = None) -> Json:
        found = self._session.json("POST" if question else "GET", f"{self._path}/{leaf}", question)
        return found if leaf == "assumptions" else pass_on_warnings(found)

    def _predicted(self, body: Json | bytes | Path, query: Json) -> pd.DataFrame:
        found = pass_on_warnings(self._session.json("POST", f"{self._path}/predict", body, **query))
        blank = [None] * len(found["predictions"])
        answers = np.array([found[key] or blank for key in ANSWERS.values()], float)
        table = pd.DataFrame(answers.T, columns=list(ANSWERS))
        if parts := found["contributions"]:
            contributions = pd.DataFrame([row or {} for row in parts])
            return table.join(contributions.add_prefix("contribution:"))
        return table


def fitted(session: Session, request: Json) -> Model:
    return Model(session, session.create("/v1/models", request))


def alias_path(name: str, alias: str) -> str:
    return f"/v1/models/{quote(name, '')}/aliases/{quote(alias, '')}"


def frame_of(rows: list[Json], index: str) -> pd.DataFrame:
    """A null becomes NaN, even in a column of nothing else."""
    cells = [{name: np.nan if cell is None else cell for name, cell in row.items()} for row in rows]
    return pd.DataFrame(cells, columns=None if rows else [index]).set_index(index)
