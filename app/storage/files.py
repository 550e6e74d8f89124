"""The file store: a folder, or an S3 bucket."""

import errno
import hashlib
import io
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO, cast
from urllib.parse import urlparse
from urllib.request import url2pathname

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, InvalidPathError
from obstore.store import LocalStore, ObjectStore, from_url

from app.errors import InvalidError, UnavailableError
from app.storage.breaker import Breaker

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import ClientConfig, RetryConfig

FOLDERS = {"datasets": ".parquet", "models": ".joblib"}
SILENCE = timedelta(seconds=4)
SMALL_BYTES = 1 << 20
HEALTH_KEY = "health/writable"
CLIENT_VARIABLES = (
    "AWS_ALLOW_HTTP",
    "AWS_ALLOW_INVALID_CERTIFICATES",
    "AWS_PROXY_URL",
    "AWS_PROXY_CA_CERTIFICATE",
    "AWS_PROXY_EXCLUDES",
)
"""obstore ignores these once it is given any client option, so they are passed explicitly."""


@dataclass(frozen=True, slots=True)
class FileStore:
    """Only a URL, so that it can travel to a cluster. Credentials come from the environment."""

    url: str

    @property
    def directory(self) -> Path | None:
        return _folder(self.url)

    def put(self, key: str, source: Path) -> None:
        """Move a finished file into the store, durably. For a folder, it must be on that disk."""
        with self._errors(may_lack=False):
            if self.directory is not None:
                replace_durably(source, self.directory / key)
            elif source.stat().st_size <= SMALL_BYTES:
                obstore.put(_client(self.url), key, source)
        if self.directory is None and source.stat().st_size > SMALL_BYTES:
            self.check()  # A slow link and a frozen store look alike once the transfer has begun.
            with storage_errors(may_lack=False):
                obstore.put(_client(self.url, patient=True), key, source, max_concurrency=4)

    def get(self, key: str) -> bytes:
        with self._finding():
            return bytes(obstore.get(_client(self.url), key).bytes())

    def open(self, key: str) -> BinaryIO:
        """Return a seekable file that fetches only the ranges read."""
        with self._finding():
            if self.directory is not None:
                return (self.directory / key).open("rb")
            size = obstore.head(_client(self.url), key)["size"]
            return io.BufferedReader(_Ranges(_client(self.url), key, size))

    def has(self, key: str) -> bool:
        if self.directory is not None:
            return (self.directory / key).is_file()
        with suppress(FileNotFoundError):
            return bool(self.stamp(key))
        return False

    def stamp(self, key: str) -> object:
        """Return something cheap to ask for that changes whenever the file does."""
        with self._finding():
            if self.directory is None:
                return dict(obstore.head(_client(self.url), key))
            found = (self.directory / key).stat()
            return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns

    def sha256(self, key: str) -> str:
        if self.directory is not None:
            with self._finding():
                return sha256_of(self.directory / key)
        digest = hashlib.sha256()
        with self._finding():
            stream = obstore.get(_client(self.url), key).stream()
        with storage_errors():
            for chunk in stream:
                digest.update(memoryview(chunk))
        return digest.hexdigest()

    def delete(self, key: str) -> None:
        """Best effort: the sweep takes what is left."""
        with suppress(FileNotFoundError, UnavailableError), self._errors():
            obstore.delete(_client(self.url), key)

    def list(self, prefix: str) -> Sequence[tuple[str, float]]:
        """Return the key and modification time of each file under a folder, if there is one."""
        if self.directory is not None and not (self.directory / prefix).is_dir():
            return []
        with self._errors(may_lack=False):
            try:
                pages = list(obstore.list(_client(self.url), prefix))
            except InvalidPathError:
                detail = (
                    f"A name under {prefix}/ has a control character, an empty part or bytes that "
                    "are not UTF-8. Rename that file."
                )
                raise InvalidError("invalid_source", detail) from None
        objects = [entry for page in pages for entry in page]
        markers = self._find_directory_markers(objects)
        files = [entry for entry in objects if entry["size"] or entry["path"] not in markers]
        return [(entry["path"], entry["last_modified"].timestamp()) for entry in files]

    def _find_directory_markers(self, objects: Sequence[ObjectMeta]) -> set[str]:
        """Return the paths of the empty objects whose keys end in `/`, which obstore strips."""
        empty_paths = {entry["path"] for entry in objects if not entry["size"]}
        if not empty_paths:
            return set()
        parents = {str(PurePosixPath(entry["path"]).parent) for entry in objects}
        return {path for path in empty_paths if path in parents or not self.has(path)}

    def check(self) -> None:
        """Refuse unless the store would take a file."""
        if self.directory is not None:
            for name in FOLDERS:
                require_writable(self.directory / name)
            return
        with self._errors(may_lack=False), suppress(AlreadyExistsError):
            obstore.list(_client(self.url), "health").collect()  # A write might make the bucket.
            obstore.put(_client(self.url), HEALTH_KEY, b"", mode="create")

    @contextmanager
    def _errors(self, *, may_lack: bool = True) -> Iterator[None]:
        attempt = nullcontext() if self.directory else _breaker(self.url).attempt()
        with attempt, storage_errors(may_lack=may_lack):
            yield

    @contextmanager
    def _finding(self) -> Iterator[None]:
        """A file is missing only if the bucket or folder that should hold it is there."""
        try:
            with self._errors():
                yield
        except FileNotFoundError:
            if self.directory is None:
                self.list("health")
            elif not all((self.directory / name).is_dir() for name in FOLDERS):
                raise _unavailable() from None
            raise


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def replace_durably(source: Path, destination: Path) -> None:
    """Rename `source`, so that after a power failure `destination` is the old or the new file."""
    _sync(source)
    source.replace(destination)
    _sync(destination.parent)


def require_writable(folder: Path) -> None:
    with storage_errors(may_lack=False), tempfile.TemporaryFile(dir=folder) as file:
        file.write(b"?")


@contextmanager
def storage_errors(*, may_lack: bool = True) -> Iterator[None]:
    """Report a full disk or an unreachable store as a passing condition."""
    try:
        yield
    except (OSError, BaseError) as error:
        if may_lack and isinstance(error, FileNotFoundError):
            raise
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise UnavailableError("disk_full", "The disk is full. Nothing was stored.") from error
        raise _unavailable() from error


def _unavailable() -> UnavailableError:
    detail = "The file store cannot be reached, or cannot be written. Try again shortly."
    return UnavailableError("storage_unavailable", detail)


@cache
def _breaker(url: str) -> Breaker:
    return Breaker(_unavailable)


@cache
def _folder(url: str) -> Path | None:
    parts = urlparse(url)
    return Path(url2pathname(parts.path)) if parts.scheme == "file" else None


@cache
def _client(url: str, *, patient: bool = False) -> ObjectStore:
    if (folder := _folder(url)) is not None:
        return LocalStore(folder)
    retries: RetryConfig = {"max_retries": 3, "retry_timeout": SILENCE / 2}
    # Unencrypted HTTP is used only where the operator's own endpoint says so.
    options: ClientConfig = {"allow_http": True, "connect_timeout": SILENCE / 2}
    if not patient:  # Only silence is limited, since a whole file may be read in one request.
        options |= {"read_timeout": SILENCE, "timeout": timedelta(days=1)}
    options |= _read_client_options()
    return from_url(url, retry_config=retries, client_options=options)


def _read_client_options() -> ClientConfig:
    """Return the HTTP client options that are set in the environment."""
    names = [name for name in CLIENT_VARIABLES if os.environ.get(name)]
    options = {name.removeprefix("AWS_").lower(): os.environ[name] for name in names}
    return cast("ClientConfig", options)


def _sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder, and has no need to.
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class _Ranges(io.RawIOBase):
    def __init__(self, client: ObjectStore, key: str, size: int) -> None:
        self.client, self.key, self.size, self.position = client, key, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        length = max(min(len(buffer), self.size - self.position), 0)
        if length:
            with storage_errors():
                found = obstore.get_range(self.client, self.key, start=self.position, length=length)
            buffer[:length] = memoryview(found)
            self.position += length
        return length
