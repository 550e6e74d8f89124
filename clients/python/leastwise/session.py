"""Calls that are retried safely, and jobs that are waited for."""

import random
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

import httpx

from leastwise.encoding import convert_to_json, convert_to_query
from leastwise.errors import Json, LeastwiseError, pass_on_warnings

Content = Json | bytes | Path
PASSING = (408, 429, 502, 503, 504)


class Session:
    def __init__(
        self, url: str, key: str | None, timeout: float, retries: int, progress: bool
    ) -> None:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        patience = httpx.Timeout(timeout, connect=10)
        self.http = httpx.Client(base_url=url, headers=headers, timeout=patience)
        self.retries, self.progress = retries, progress

    def send(
        self,
        method: str,
        path: str,
        query: Json | None = None,
        *,
        body: Content | None = None,
        headers: Json | None = None,
        done: Collection[str] = (),
    ) -> httpx.Response:
        """An error whose code is in `done` shows, on a retry, that an earlier attempt worked."""
        params = convert_to_query(query or {})
        attempt = 0
        while True:
            try:
                response = self._attempt(method, path, params, body, headers)
            except httpx.RequestError as lost:
                detail = f"{self.http.base_url} did not answer: {lost}"
                error, pause = LeastwiseError("unreachable", detail), 0.0
            else:
                if response.is_success:
                    return response
                error = parse_error(response)
                pause = _parse_retry_after(response.headers)
                if attempt and error.code in done:
                    return response
            if attempt == self.retries or error.status not in (None, *PASSING):
                raise error
            time.sleep(min(max(pause, 0.25 * 2**attempt), 30) * random.uniform(1, 1.3))
            attempt += 1

    def json(self, method: str, path: str, body: Content | None = None, /, **query: Any) -> Json:
        return _parse_body(self.send(method, path, query, body=body))

    def items(self, path: str, /, **query: Any) -> Iterator[Json]:
        while True:
            page = self.json("GET", path, **query)
            yield from page["items"]
            if not (cursor := page["next_cursor"]):
                return
            query["cursor"] = cursor

    def create(
        self, path: str, body: Content, query: Json | None = None, key: str | None = None
    ) -> Json:
        """Make something once, however often it is sent, and wait until it is ready."""
        headers = {"Idempotency-Key": key or str(uuid.uuid4()), "Prefer": "wait=1"}
        made = _parse_body(self.send("POST", path, query, body=body, headers=headers))
        if made["status"] != "ready":
            collection = "datasets" if "columns" in made else "models"
            made = self._awaited(f"/v1/{collection}/{made['id']}", made)
        return pass_on_warnings(made)

    def delete(self, path: str) -> None:
        self.send("DELETE", path, done=("dataset_not_found", "model_not_found", "alias_not_found"))

    def _awaited(self, path: str, job: Json) -> Json:
        """A job that fails, or is interrupted, leaves nothing behind."""
        from tqdm.auto import tqdm

        pause, layout = 0.05, "Leastwise {percentage:3.0f}%|{bar}| {elapsed}"
        try:
            with tqdm(total=1, bar_format=layout, disable=not self.progress) as bar:
                while job["status"] in ("queued", "running"):
                    time.sleep(pause := min(pause * 1.3, 1))
                    job = self.json("GET", path)
                    bar.update(job["progress"] - bar.n)
            if job["error"]:
                raise LeastwiseError.of(job["error"])
        except (KeyboardInterrupt, LeastwiseError) as error:
            if job["error"] or isinstance(error, KeyboardInterrupt):
                with suppress(httpx.TransportError):
                    self.http.delete(path)
            raise
        return job

    def _attempt(
        self, method: str, path: str, params: Json, body: Content | None, headers: Json | None
    ) -> httpx.Response:
        options: Json = {"params": params, "headers": headers}
        if isinstance(body, Path):
            with body.open("rb") as file:
                return self.http.request(method, path, content=file, **options)
        if isinstance(body, bytes):
            return self.http.request(method, path, content=body, **options)
        return self.http.request(method, path, json=convert_to_json(body), **options)


def _parse_body(response: httpx.Response) -> Json:
    """Return the JSON object of a successful response. A gateway may send a login page instead."""
    with suppress(ValueError):
        if isinstance(body := response.json(), dict):
            return body
    detail = f"{response.url.host} answered {response.status_code} without a JSON object."
    raise LeastwiseError("unexpected_reply", detail, response.status_code)


def parse_error(response: httpx.Response) -> LeastwiseError:
    """Return the error of a response. A gateway's problem+json may lack any field."""
    problem: Json = {}
    if response.headers.get("Content-Type", "").lower().startswith("application/problem+json"):
        with suppress(LeastwiseError):
            problem = _parse_body(response)
    summary = f"{response.url.host} answered {response.status_code} {response.reason_phrase}."
    errors = problem.get("errors")
    return LeastwiseError(
        str(problem.get("code") or "unexpected_reply"),
        str(problem.get("detail") or problem.get("title") or summary),
        response.status_code,
        errors if "code" in problem and isinstance(errors, list) else [],
    )


def _parse_retry_after(headers: httpx.Headers) -> float:
    """Return the seconds that `Retry-After` asks for, as a number or a date, or else 0."""
    retry_after = headers.get("Retry-After", "").strip()
    if retry_after.isdecimal():
        return float(retry_after)
    if not (retry_time := _parse_http_date(retry_after)):
        return 0.0
    # The server's own clock, if it is given, may differ from this machine's.
    now = _parse_http_date(headers.get("Date", "")) or datetime.now(UTC)
    return (retry_time - now).total_seconds()


def _parse_http_date(text: str) -> datetime | None:
    try:
        parsed = parsedate_to_datetime(text)
    except ValueError:
        return None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)
