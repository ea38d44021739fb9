"""How the server tells the API server, which sends no credentials, from any other caller.

A kind whose reviews make the server read the cluster is called at `/validate/TOKEN`. The token stands only in the
kind's webhook configuration, which the roles view, edit and admin cannot read. So the live configuration is all the
state there is, for any number of replicas and however they were installed.

The API server quotes the path to its client when a call gets no answer. So a token is replaced every minute, after
a call that was given up, and by each server as it starts.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from cryptography import x509

from crdhook.app import Kind
from crdhook.certs.rotation import issued_by, read_certificates
from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.watches import WIRING_ERRORS, Notices
from crdhook.cluster.wiring import OVERLAP_SECONDS, TOKEN_SECONDS, WebhookReference, read_link
from crdhook.errors import CrdhookError
from crdhook.install.webhooks import ROUTES, reads_behind, reads_cluster

_log = logging.getLogger(__name__)
_COLLECTIONS = {route: collection for collection, route in ROUTES.items()}
_REMEMBER_SECONDS = 5
_RETRY_SECONDS = 5
_REST_SECONDS = 1  # any caller can hang up, and so ask for a turn
_START_SECONDS = 10


class UnknownCaller(CrdhookError):
    """A review that would make the server read the cluster cannot be shown to come from the API server."""


class Callers:
    """Checks the tokens of calls. Safe to share between threads."""

    def __init__(self, client: ApiClient) -> None:
        self._client = client
        self._good_until: dict[tuple[Kind, str], dict[str, float]] = {}

    def require(self, kind: Kind, route: str, subresource: str, token: str) -> None:
        """Raise `UnknownCaller` unless this review reads nothing, or has the kind's token. It may block on a read."""
        if not _may_read(kind, route, subresource):
            return
        collection = _COLLECTIONS[route]
        if not reads_cluster(kind, collection):  # so its path has no token
            raise UnknownCaller(f"the API server sends no reviews of {kind.crd.plural}/{subresource}")
        known = self._good_until.get((kind, collection), {})
        if time.time() < known.get(token, 0):
            return
        try:
            link = read_link(self._client, kind, collection)
        except CrdhookError as error:
            raise UnknownCaller(f"the webhook must read its configuration to know who calls it: {error}") from None
        now = time.time()
        known = link.token_expiries | dict.fromkeys(link.tokens, now + _REMEMBER_SECONDS)
        self._good_until[kind, collection] = known
        if now >= known.get(token, 0):
            raise UnknownCaller(
                f"this review would make the webhook read the cluster, which only the API server may ask for, at the "
                f"path in {link.label}; `crdhook register` and the replicas write that"
            )


@lru_cache(1024)
def _may_read(kind: Kind, route: str, subresource: str) -> bool:
    return bool(kind.admission.looks_up()) or (route == "validate" and reads_behind(kind, subresource))


def calls_this_server(link: WebhookReference, certificate: x509.Certificate | None) -> bool:
    """For a server without `--service`: whether `register` wrote the configuration, or its CA vouches for us."""
    if all(link.tokens) and all("url" in webhook["clientConfig"] for webhook in link.webhooks):
        return True
    trusted = [ca for bundle in link.bundles for ca in read_certificates(bundle)]
    return certificate is not None and any(issued_by(certificate, ca) for ca in trusted)


class TokenRotation:
    """Replaces the tokens, on a thread of its own. Of several replicas, whichever comes first does it."""

    def __init__(self, client: ApiClient, kinds: list[Kind], is_ours: Callable[[WebhookReference], bool]) -> None:
        """`is_ours` says whether a configuration calls this server, and only servers that take tokens."""
        self._client = client
        self._is_ours = is_ours
        self._notices = Notices()
        self._due_at = {(kind, each): 0.0 for kind in kinds for each in ROUTES if reads_cluster(kind, each)}
        self._revoked_until: dict[str, float] = {}
        self._shown: set[str] = set()
        self._is_running = False
        self._wake = threading.Event()
        self._began = threading.Event()

    def start(self) -> None:
        """Replace every token, and go on doing so. Call it before listening: it waits for the first turn."""
        if self._due_at:
            threading.Thread(target=self._run, name="crdhook-tokens", daemon=True).start()
            self._began.wait(_START_SECONDS)

    def screen(self, token: str) -> str:
        """The token to give `Callers`. One from before the start gets no overlap, as an outage shows it to anyone."""
        return "revoked" if time.monotonic() < self._revoked_until.get(token, 0) else token

    def given_up(self, token: str) -> None:
        """Take note that a call with this token got no answer in time, so that a client may have seen it."""
        if token and self._is_running:
            self._shown.add(token)
            self._wake.set()

    def rotate(self) -> float:
        """Replace the tokens that are due, which the first time is all. Returns the seconds until the next is."""
        shown, self._shown = self._shown, set()
        for (kind, collection), due_at in self._due_at.items():
            if shown or due_at <= time.monotonic():
                self._due_at[kind, collection] = time.monotonic() + self._try_rotating(kind, collection, shown)
        self._began.set()
        return min(self._due_at.values()) - time.monotonic()

    def _run(self) -> None:
        self._is_running = self._has_cluster()
        while self._is_running:
            self._wake.clear()
            seconds = self.rotate()
            time.sleep(_REST_SECONDS)
            self._wake.wait(seconds - _REST_SECONDS)
        self._began.set()

    def _has_cluster(self) -> bool:
        with suppress(CrdhookError):
            return bool(self._client.target)
        return False

    def _try_rotating(self, kind: Kind, collection: str, shown: set[str]) -> float:
        """Returns the seconds until the next turn."""
        label = WebhookReference(kind, collection, None).label
        try:
            seconds = self._rotate(read_link(self._client, kind, collection), shown)
        except Exception as error:  # nothing may end this thread
            if isinstance(error, ApiError) and error.status == 409:
                return self._try_rotating(kind, collection, shown)
            WIRING_ERRORS.inc()
            self._notices.say(label, f"cannot replace the token of {label}: {error}")
            return _RETRY_SECONDS
        self._notices.resolved(label)
        return seconds

    def _rotate(self, link: WebhookReference, shown: set[str]) -> float:
        is_starting = not self._began.is_set()
        expiries = link.token_expiries
        due_in = min((expiries.get(token, 0) for token in link.tokens), default=0) - OVERLAP_SECONDS - time.time()
        if due_in > 0 and not is_starting and not link.tokens & shown:
            return min(due_in, TOKEN_SECONDS)
        if not link.webhooks or not self._is_ours(link):
            return TOKEN_SECONDS
        earlier = link.tokens | expiries.keys()
        link.replace_token(self._client)
        if is_starting:
            self._revoked_until |= dict.fromkeys(earlier, time.monotonic() + 2 * OVERLAP_SECONDS)
        _log.debug("replaced the token", extra={"fields": {"object": link.label}})
        return TOKEN_SECONDS
