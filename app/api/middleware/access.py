"""Who may call what. A path needs a full key unless it is listed here."""

import hashlib
import hmac
import ipaddress
import re
from functools import lru_cache

from pydantic import SecretStr
from starlette.types import Scope

from app.api.middleware.observer import HEADERS
from app.errors import HttpError
from app.settings import Settings

OPEN = re.compile(
    r"/|/docs|/openapi\.json|/(web|static-offline-docs)/[\w.-]+"
    r"|/version|/ping|/health|(/v2)?/health/(live|ready)"
)
_V2_MODEL = r"/v2/models/[^/]+(/versions/[^/]+)?"
FOR_PREDICTING = re.compile(
    rf"POST (/v1/models/[^/]+/(predict|invocations)|/invocations|{_V2_MODEL}/infer)"
    rf"|GET (/v1/models/[^/]+/schema|/v2|{_V2_MODEL}(/ready)?)"
)
FOR_READING = re.compile(
    rf"{FOR_PREDICTING.pattern}|(GET|HEAD) .*"
    r"|POST (/v1/models/[^/]+/(hypotheses|effects|evaluate)|/v1/comparisons)"
)
_NARROW = {FOR_READING: "changes nothing", FOR_PREDICTING: "reaches only predictions and /schema"}
_PROXY_HEADER = re.compile(rb"forwarded|^via$|(real|client|connecting)[-_]?ip$")
_READS = ("GET", "HEAD", "OPTIONS")


class Access:
    def __init__(self, settings: Settings) -> None:
        self.full = _digests(settings.api_keys)
        self.narrow = {
            FOR_READING: _digests(settings.read_keys),
            FOR_PREDICTING: _digests(settings.predict_keys),
        }
        self.has_keys = bool(settings.api_keys or settings.read_keys or settings.predict_keys)
        self.origins = {origin.encode() for origin in settings.cors_origins}

    def check(self, scope: Scope, path: str) -> None:
        method, headers = scope["method"], scope[HEADERS]
        if method in _READS and OPEN.fullmatch(path):
            return
        if not self.has_keys:
            self._check_local(scope)
            return
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        digest = hashlib.sha256(key.strip()).digest() if scheme.lower() == b"bearer" else b""
        if _is_among(digest, self.full):
            return
        reaches = (reach for reach, known in self.narrow.items() if _is_among(digest, known))
        if (reach := next(reaches, None)) is None:
            raise HttpError(401, "unauthorized", "Send a valid key as `Authorization: Bearer KEY`.")
        if not reach.fullmatch(f"{method} {path}"):
            raise HttpError(403, "key_too_narrow", f"This key {_NARROW[reach]}. Use a full key.")

    def _check_local(self, scope: Scope) -> None:
        """The Host check stops DNS rebinding, and the Origin check stops forged writes."""
        method, headers, client = scope["method"], scope[HEADERS], scope["client"]
        host = headers.get(b"host", b"")
        # A bare nginx `proxy_pass` adds no header, and shows only by speaking HTTP/1.0.
        is_direct = scope["http_version"] != "1.0" and not _shows_proxy(tuple(headers))
        if not (is_direct and client and _is_loopback(client[0]) and _is_local_host(host)):
            raise HttpError(
                403,
                "loopback_only",
                "With no key configured, only direct requests from this machine to localhost are "
                "served. Set LEASTWISE_API_KEYS, and send a key as `Authorization: Bearer KEY`.",
            )
        origin = headers.get(b"origin")
        if origin is None or method in _READS or origin.partition(b"://")[2] == host:
            return
        if origin not in self.origins and b"*" not in self.origins:
            detail = "Pages on other sites may not write here. Name them in LEASTWISE_CORS_ORIGINS."
            raise HttpError(403, "foreign_origin", detail)


def _digests(keys: list[SecretStr]) -> list[bytes]:
    return [hashlib.sha256(key.get_secret_value().encode()).digest() for key in keys]


def _is_among(digest: bytes, known: list[bytes]) -> bool:
    """Digests have one length, and all are compared, so timing tells nothing of the keys."""
    return True in [hmac.compare_digest(digest, each) for each in known]


@lru_cache(maxsize=64)
def _shows_proxy(header_names: tuple[bytes, ...]) -> bool:
    return any(map(_PROXY_HEADER.search, header_names))


@lru_cache(maxsize=64)
def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=64)
def _is_local_host(host: bytes) -> bool:
    name = re.sub(r":[0-9]*$", "", host.decode("latin-1").lower()).strip("[]")
    return name in ("localhost", "localhost.") or _is_loopback(name)
