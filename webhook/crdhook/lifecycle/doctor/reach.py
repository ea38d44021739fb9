"""Whether the API server can reach and trust what one clientConfig names."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from cryptography import x509

from crdhook.certs import secret_format
from crdhook.certs.issue import read_certificates
from crdhook.cluster.client import METADATA_LIST, ApiClient, ApiError
from crdhook.cluster.endpoints import service_state
from crdhook.cluster.wiring import bundle_of
from crdhook.errors import PermissionDenied
from crdhook.install.names import Service
from crdhook.install.webhooks import ROUTES, split_token
from crdhook.jsontree.values import Object, member
from crdhook.lifecycle.doctor import trust
from crdhook.problems import Finding

REWIRE = "apply the output of `crdhook manifests` again, or run `crdhook register`"
_HostAndPort = tuple[str, int]


@dataclass
class _Endpoint:
    """Where a clientConfig leads, and what was found there."""

    label: str
    host: str
    """The name that the certificate must have."""
    path: str
    faults: list[Finding] = field(default_factory=list)
    served: trust.Served | str = ""
    """The certificate, or why it could not be seen. Empty where a fault says why."""


class Reach:
    """Remembers each handshake, since a kind's links usually share one endpoint."""

    def __init__(self, client: ApiClient) -> None:
        self._client = client
        self._handshakes: dict[tuple[_HostAndPort, str, bytes], trust.Served | str] = {}

    def check(self, collection: str, webhook: Object, subject: str) -> Iterator[Finding]:
        """The faults of a webhook's address, route, caBundle and certificate, or one finding that all is well."""
        config, bundle = webhook.get("clientConfig") or {}, bundle_of(webhook)
        if config.get("service"):
            endpoint = self._follow_service(config["service"], bundle, subject)
        else:
            endpoint = self._follow_url(split_token(config["url"])[0], bundle)
        faults, served = endpoint.faults, endpoint.served
        route = ROUTES.get(collection, "convert")
        if not endpoint.path.endswith(f"/{route}"):
            faults.append(Finding("error", "route", subject, f"calls {endpoint.path or '/'}, not /{route}", REWIRE))

        if isinstance(served, str):
            yield from faults
            yield from trust.bundle_faults(bundle, subject, None)
            if served:
                message = f"the certificate of {endpoint.label} was not checked: {served}"
                fix = "the read and write checks show if calls succeed"
                yield Finding("warning", "endpoint", subject, message, fix)
            return
        faults += trust.bundle_faults(bundle, subject, served)
        faults += trust.certificate_faults(served, endpoint.host, subject, bool(read_certificates(bundle)))
        yield from faults
        if not faults:
            until = f"{served.certificate.not_valid_after_utc:%Y-%m-%d}"
            yield Finding("ok", "endpoint", subject, f"calls {endpoint.label}, trusted until {until}")

    def _follow_url(self, text: str, bundle: bytes) -> _Endpoint:
        url = urlsplit(text)
        host = url.hostname or ""
        return _Endpoint(text, host, url.path, served=self._handshake((host, url.port or 443), host, bundle))

    def _follow_service(self, reference: Object, bundle: bytes, subject: str) -> _Endpoint:
        service = Service(reference["namespace"], reference["name"], reference.get("port", 443))
        path, _ = split_token(reference.get("path", ""))
        endpoint = _Endpoint(f"the Service {service}:{service.port}", service.host, path)
        try:
            live = self._client.find(f"{service.collection('services')}/{service.name}")
            endpoint.faults += self._service_faults(service, live, subject)
            if live:
                endpoint.served = self._certificate_of(service, live, bundle)
        except ApiError as error:
            if not isinstance(error, PermissionDenied):
                raise
            endpoint.served = str(error)
        return endpoint

    def _service_faults(self, service: Service, live: Object | None, subject: str) -> Iterator[Finding]:
        if live is None:
            yield Finding("error", "service", subject, f"calls the Service {service}, which does not exist", REWIRE)
            return
        if member(live, "spec", "type") == "ExternalName":
            return
        ports = [each["port"] for each in member(live, "spec", "ports") or ()]
        if service.port not in ports:
            offered = ", ".join(map(str, ports)) or "none"
            message = f"calls port {service.port} of the Service {service}, whose ports are {offered}"
            yield Finding("error", "port", subject, message, "give `serve --service` the Service's port, not the pod's")
        if service_state(self._client, service) != "ready":
            selector = ",".join(f"{key}={value}" for key, value in (member(live, "spec", "selector") or {}).items())
            pods = f"kubectl get pods -n {service.namespace}"
            if selector:
                pods += f" -l {selector}"
            fix = f"see `{pods}`; the log and /readyz of a replica say why it is unready"
            yield Finding("error", "endpoints", subject, f"the Service {service} has no ready endpoints", fix)

    def _certificate_of(self, service: Service, live: Object, bundle: bytes) -> trust.Served | str:
        """The Service's certificate, or why it could not be seen.

        A cluster IP cannot be dialled from outside, so there the certificate is read from its Secret.
        """
        external = member(live, "spec", "externalName")
        if external:
            return self._handshake((external, service.port), service.host, bundle)
        authorities = read_certificates(bundle)
        own = self._in_secret(service, service.secret, authorities)
        if own and own.trusted:
            return own
        secret = self._cert_manager_secret(service)
        if secret:
            return self._in_secret(service, secret, authorities) or "its Secret is empty"
        return own or f"neither the Secret {service.secret} nor one of cert-manager holds it"

    def _cert_manager_secret(self, service: Service) -> str | None:
        """The name of a Secret that cert-manager issued for the Service. Only metadata is listed, and no keys."""
        query, headers = {"fieldSelector": "type=kubernetes.io/tls"}, {"Accept": METADATA_LIST}
        listed = self._client.request("GET", service.collection("secrets"), None, query, headers)
        for secret in listed["items"] or ():
            names = member(secret, "metadata", "annotations", "cert-manager.io/alt-names") or ""
            if service.host in names.split(","):
                return str(secret["metadata"]["name"])
        return None

    def _in_secret(self, service: Service, name: str, authorities: list[x509.Certificate]) -> trust.Served | None:
        data = member(self._client.find(f"{service.collection('secrets')}/{name}"), "data") or {}
        source = f"in the Secret {service.namespace}/{name}"
        return trust.from_file(secret_format.file(data, "tls.crt"), authorities, source)

    def _handshake(self, target: _HostAndPort, name: str, bundle: bytes) -> trust.Served | str:
        key = target, name, bundle
        if key not in self._handshakes:
            try:
                self._handshakes[key] = trust.handshake(target, name, read_certificates(bundle))
            except (OSError, ValueError) as error:
                self._handshakes[key] = f"no TLS connection from here to {target[0]}:{target[1]} ({error})"
        return self._handshakes[key]
