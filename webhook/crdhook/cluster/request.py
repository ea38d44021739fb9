"""A request to the API server, and how it can fail."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from crdhook.errors import CrdhookError
from crdhook.jsontree.values import Object, member

Query = Mapping[str, str | int | None]


@dataclass(frozen=True)
class ApiRequest:
    """All that is needed to send a request, and to send it again. `body` is not encoded yet."""

    method: str
    path: str
    body: Any
    query: Query
    headers: Mapping[str, str]

    @property
    def repeatable(self) -> bool:
        """Whether sending it twice leaves the cluster as sending it once would."""
        if self.query.get("dryRun"):
            return True
        if self.method == "POST":
            return bool(member(self.body, "metadata", "name"))  # a second one meets AlreadyExists
        return "json-patch" not in self.headers.get("Content-Type", "")  # which may append, or remove by index


class Unreachable(CrdhookError):
    """No answer came. A write may or may not have happened."""


class ApiError(CrdhookError):
    """The API server refused. `status` is the HTTP code and `body` its Status object."""

    def __init__(self, status: int, body: Object, retry_after: float | None = None) -> None:
        self.status = status
        self.body = body
        self.reason = str(body.get("reason") or "")
        self.retry_after = retry_after
        message = " ".join(str(body.get("message") or f"HTTP {status}").split())
        if status == 401:
            message = f"the cluster refused the credentials ({message}); log in again or check the kubeconfig"
        elif status == 403 and " cannot " in message:
            message = f"missing permission: {message}"
        super().__init__(message)
