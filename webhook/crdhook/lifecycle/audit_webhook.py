"""Asking the webhook that a CRD names to convert an object, as the API server does. Nothing is stored."""

from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import msgspec

from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.paths import has_webhook
from crdhook.cluster.wiring import bundle_of
from crdhook.errors import CrdhookError
from crdhook.install.names import Service
from crdhook.jsontree.values import Object, decode, encode, member
from crdhook.schema.crd import Crd

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 30  # as long as the API server waits


class NotConverted(CrdhookError):
    """The webhook failed on this object. It may convert others."""


class LiveWebhook:
    """Goes through the API server's proxy for a Service, and dials a URL or an ExternalName itself."""

    def __init__(self, client: ApiClient, live: Crd) -> None:
        self._client, self._live = client, live
        self._stanza = member(live.manifest, "spec", "conversion", "webhook")
        self._post: Callable[[Object], Any] | None = None

    def convert(self, obj: Object, version: str) -> Object:
        """Raises `NotConverted`, or another CrdhookError if no object would get through."""
        api_version = self._live.versions[version].api_version
        if not has_webhook(self._live):
            return obj | {"apiVersion": api_version}
        self._post = self._post or self._connect()
        review_version = next(name for name in self._stanza["conversionReviewVersions"] if name in ("v1", "v1beta1"))
        request = {"uid": "crdhook-audit", "desiredAPIVersion": api_version, "objects": [obj]}
        review = {"apiVersion": f"apiextensions.k8s.io/{review_version}", "kind": "ConversionReview"}
        response = member(self._post(review | {"request": request}), "response")
        match response:
            case {"result": {"status": "Success"}, "convertedObjects": [dict() as converted]}:
                return converted
        raise NotConverted(str(member(response, "result", "message") or "its answer holds no converted object"))

    def _connect(self) -> Callable[[Object], Any]:
        config = self._stanza["clientConfig"]
        if config.get("url"):
            return self._direct(config["url"], urlsplit(config["url"]).hostname)
        reference = config["service"]
        service = Service(reference["namespace"], reference["name"], reference.get("port", 443))
        services, path = service.collection("services"), reference.get("path", "/")
        # The proxy knows only pods. A user who may not read the Service may still be allowed its proxy.
        if external := member(self._client.find_if_allowed(f"{services}/{service.name}"), "spec", "externalName"):
            return self._direct(f"https://{external}:{service.port}{path}", service.host)
        return partial(self._through_proxy, f"{services}/https:{service.name}:{service.port}/proxy{path}")

    def _through_proxy(self, path: str, review: Object) -> Object:
        try:
            return self._client.request("POST", path, review)
        except ApiError as error:
            if error.status in (401, 403, 404):
                raise
            raise NotConverted(str(error)) from error

    def _direct(self, url: str, certified_name: str | None) -> Callable[[Object], Any]:
        """It is sent no credentials, and must have a certificate that the CRD's caBundle trusts."""
        import urllib3  # slow to import, and so not at the top
        from urllib3.exceptions import HTTPError, ProtocolError

        pool = urllib3.PoolManager(
            ca_cert_data=bundle_of(self._stanza).decode(errors="replace") or None,
            server_hostname=certified_name,
            timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=_ANSWER_SECONDS),
            retries=False,
        )

        def post(review: Object) -> Any:
            try:
                response = pool.request("POST", url, body=encode(review), headers={"Content-Type": "application/json"})
                return decode(response.data)
            except ProtocolError as error:  # Go closes the connection after a panic
                raise NotConverted(str(error)) from error
            except msgspec.DecodeError:
                raise NotConverted(f"HTTP {response.status}: {response.data[:200]!r}") from None
            except HTTPError as error:
                raise CrdhookError(f"cannot reach {url} from here: {error.__cause__ or error}") from error

        return post
