"""Database URLs, from a file's path or from the text of a setting."""

import re
from pathlib import Path
from urllib.parse import unquote

from sqlalchemy import URL, make_url

_AUTHORITY = re.compile(r"[\w+]+://(?:[^:/]*(?::[^@]*)?@)?(?P<hosts>[^/?]*)")
_HOST_AND_PORT = re.compile(r"\[?(?P<host>.*?)\]?(?::(?P<port>[0-9]*))?")


def create_sqlite_url(path: Path) -> URL:
    """Return the URL of an SQLite file. Characters such as `%` and `?` in `path` are literal."""
    return URL.create("sqlite", database=str(path))


def parse_database_url(text: str) -> URL:
    """Parse a URL, including libpq's `host1:5432,host2:5433` form, which SQLAlchemy rejects."""
    authority = _AUTHORITY.match(text)
    if authority is None or "," not in authority["hosts"]:
        return make_url(text)
    hosts = []
    ports = []
    for address in authority["hosts"].split(","):
        match = _HOST_AND_PORT.fullmatch(address)
        assert match is not None
        hosts.append(unquote(match["host"]))
        ports.append(match["port"] or "")
    url = make_url(text[: authority.start("hosts")] + text[authority.end("hosts") :])
    parameters = {"host": ",".join(hosts)}
    if any(ports):
        parameters["port"] = ",".join(ports)
    return url.update_query_dict(parameters)
