"""Settings, read from LEASTWISE_* environment variables."""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

VERSION = version("leastwise")
MIB = 1 << 20


def _split(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


Keys = Annotated[list[SecretStr], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="LEASTWISE_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    data_dir: Path = Path("leastwise-data")
    database_url: SecretStr | None = None
    storage_url: str | None = None

    api_keys: Keys = []
    read_keys: Keys = []
    predict_keys: Keys = []
    cors_origins: Annotated[list[str], NoDecode, BeforeValidator(_split)] = []
    root_path: str = ""
    default_model: str | None = None
    log_level: Literal["info", "warning", "error"] = "info"

    dask_scheduler: str | None = None
    dask_min_rows: int = 5_000_000
    scan_threads: PositiveInt | None = None
    block_rows: PositiveInt | None = None
    sync_wait_seconds: NonNegativeFloat = 30
    drain_seconds: NonNegativeFloat = 20
    body_wait_seconds: PositiveFloat = 30

    max_upload_bytes: PositiveInt = 4096 * MIB
    max_body_bytes: PositiveInt = 32 * MIB
    max_request_bytes: PositiveInt = MIB
    max_columns: PositiveInt = 2_000
    max_design_width: PositiveInt = 1_000
    max_levels: PositiveInt = 500
    max_cells: PositiveInt = 1_000_000_000
    max_sheet_cells: PositiveInt = 10_000_000
    max_fits: PositiveInt = 2
    max_uploads: PositiveInt = 2
    max_queued_jobs: PositiveInt = 100
    max_queued_requests: PositiveInt = 256
    max_loaded_models: PositiveInt = 256

    @field_validator("root_path")
    @classmethod
    def _one_leading_slash(cls, path: str) -> str:
        return f"/{path.strip('/')}".rstrip("/")

    @field_validator("cors_origins")
    @classmethod
    def _as_browsers_send_them(cls, origins: list[str]) -> list[str]:
        return [origin.rstrip("/").lower() for origin in origins]
