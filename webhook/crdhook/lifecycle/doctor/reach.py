"""Whether the API server can reach and trust what one clientConfig names."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from cryptography import x509

from crdhook.certs import secret_format
from crdhook.certs.issue import read_certificates
from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.wiring import Link, service_state
from crdhook.install.names import Service
from crdhook.install.webhooks import ROUTES
from crdhook.jsontree.values import Object, member
from crdhook.lifecycle.api import METADATA_LIST, is_forbidden
from crdhook.lifecycle.doctor import trust
from crdhook.schema.changes import Finding

REWIRE = "apply the output of `crdhook manifests` again, or run `crdhook register`"
_Target = tuple[str, int]


class Reach:
    """Remembers each handshake, since a kind's links usually share one endpoint."""

    def __init__(self, client: ApiClient) -> None:
        self._client = client
        self._seen: dict[tuple[_Target, str, bytes], trust.Served | str] = {}

    def check(self, link: Link, subject: str) -> Iterator[Finding]:
        config = member(link.webhook, "clientConfig") or {}
        faults: list[Finding] = []
        served: trust.Served | str
        if reference := config.get("service"):
            service = Service(reference["namespace"], reference["name"], reference.get("port", 443))
            name, path, where = service.host, reference.get("path", ""), f"the Service {service}:{service.port}"
            try:
                live = self._client.find(f"{service.collection('services')}/{service.name}")
                faults += self._service_faults(service, live, subject)
                served = self._behind(service, live, link.bundle) if live else ""
            except ApiError as error:
                if not is_forbidden(error):
                    raise
                served = str(error)
        else:
            url = urlsplit(where := config["url"])
            name, path = url.hostname or "", url.path
            served = self._handshake((name, url.port or 443), name, link.bundle)
        route = ROUTES.get(link.collection, "convert")
        if not path.endswith(f"/{route}"):
            faults.append(Finding("error", "route", subject, f"calls {path or '/'}, not /{route}", REWIRE))
        faults += trust.bundle_faults(link.bundle, subject, None if isinstance(served, str) else served)
        if not isinstance(served, str):
            faults += trust.certificate_faults(served, name, subject, bool(read_certificates(link.bundle)))
            until = f"{served.certificate.not_valid_after_utc:%Y-%m-%d}"
            yield from faults or [Finding("ok", "endpoint", subject, f"calls {where}, trusted until {until}")]
            return
        yield from faults
        if served:
            message = f"the certificate of {where} was not checked: {served}"
            yield Finding("warning", "endpoint", subject, message, "the read and write checks show if calls succeed")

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
            pods = f"kubectl get pods -n {service.namespace}{f' -l {selector}' if selector else ''}"
            fix = f"see `{pods}`; the log and /readyz of a replica say why it is unready"
            yield Finding("error", "endpoints", subject, f"the Service {service} has no ready endpoints", fix)

    def _behind(self, service: Service, live: Object, bundle: bytes) -> trust.Served | str:
        """A cluster IP cannot be dialled from outside, so there the certificate is read from its Secret."""
        if external := member(live, "spec", "externalName"):
            return self._handshake((external, service.port), service.host, bundle)
        authorities = read_certificates(bundle)
        found = self._in_secret(service, service.secret, authorities)
        if not (found and found.trusted):
            query, headers = {"fieldSelector": "type=kubernetes.io/tls"}, {"Accept": METADATA_LIST}
            for each in self._client.request("GET", service.collection("secrets"), None, query, headers)["items"] or ():
                if service.host in (member(each, "metadata", "annotations", "cert-manager.io/alt-names") or "").split(
                    ","
                ):
                    return self._in_secret(service, each["metadata"]["name"], authorities) or "its Secret is empty"
        return found or f"neither the Secret {service.secret} nor one of cert-manager holds it"

    def _in_secret(self, service: Service, name: str, authorities: list[x509.Certificate]) -> trust.Served | None:
        data = member(self._client.find(f"{service.collection('secrets')}/{name}"), "data") or {}
        return trust.from_file(
            secret_format.file(data, "tls.crt"), authorities, f"in the Secret {service.namespace}/{name}"
        )

    def _handshake(self, target: _Target, name: str, bundle: bytes) -> trust.Served | str:
        if (key := (target, name, bundle)) not in self._seen:
            try:
                self._seen[key] = trust.handshake(target, name, read_certificates(bundle))
            except (OSError, ValueError) as error:
                self._seen[key] = f"no TLS connection from here to {target[0]}:{target[1]} ({error})"
        return self._seen[key]
