"""The service's refusals and warnings."""

import warnings
from collections.abc import Sequence
from typing import Any

Json = dict[str, Any]


class LeastwiseError(Exception):
    """`code` is stable, and `detail` names the cause. `errors` lists any bad cells.

    `status` is None if the service could not be reached.
    """

    def __init__(
        self, code: str, detail: str, status: int | None = None, errors: Sequence[Json] = ()
    ) -> None:
        super().__init__(code, detail, status, errors)
        self.code, self.detail, self.status, self.errors = code, detail, status, list(errors)

    def __str__(self) -> str:
        return f"{self.detail} [{self.code}]"

    @classmethod
    def of(cls, problem: Json) -> LeastwiseError:
        return cls(problem["code"], problem["detail"], problem["status"], problem["errors"])


class LeastwiseWarning(UserWarning):
    """The call succeeded, but something was skipped, assumed or undefined."""


def pass_on_warnings(body: Json) -> Json:
    for each in body["warnings"]:
        warnings.warn(f"{each['message']} [{each['code']}]", LeastwiseWarning, stacklevel=3)
    return body
