"""Whether the API server can reach and trust what one clientConfig names."""

import ipaddress
import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from urllib.parse import urlsplit

from cryptography import x509

from crdhook.certs.rotation import file, issued_by, pem, read_certificates
from crdhook.cluster.client import METADATA_LIST, ApiClient, ApiError
from crdhook.cluster.rollout import service_state
from crdhook.cluster.wiring import bundle_of
from crdhook.errors import PermissionDenied
from crdhook.install.names import Service
from crdhook.install.webhooks import ROUTES, split_token
from crdhook.jsontree.values import Object, member
from crdhook.problems import Finding

# The caBundle and the serving certificate, judged as the API server would judge them.

_SECONDS = 5
_WEEK, _MONTH = timedelta(days=7), timedelta(days=30)
_DATE_ERRORS = (9, 10)  # OpenSSL's codes for "not yet valid" and "expired", which are reported on their own
PUBLISH = (
    "put the server's CA in the caBundle: `serve --service` does so by itself once a replica runs, "
    "`crdhook register --ca-file` does for a URL, and cert-manager needs its inject-ca-from annotation"
)
_RENEW = "renew it: see the logs of the server, or of cert-manager if that issues it"


class Served(NamedTuple):
    """The certificate that a server presents, and whether the caBundle trusts its issuer."""

    certificate: x509.Certificate
    trusted: bool
    source: str
    """Where it was seen."""


def handshake(address: tuple[str, int], name: str, authorities: list[x509.Certificate]) -> Served:
    """Look at the certificate of an endpoint. Sends no request. Raises OSError where none answers."""

    def connect(verify: bool) -> bytes:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if not verify:
            context.verify_mode = ssl.CERT_NONE
        elif authorities:
            context.load_verify_locations(cadata=pem(*authorities).decode())
        else:
            context.load_default_certs()  # as the API server does without a caBundle
        with (
            socket.create_connection(address, _SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=name) as tls,
        ):
            return tls.getpeercert(binary_form=True) or b""

    source = f"at {address[0]}:{address[1]}"
    try:
        return Served(x509.load_der_x509_certificate(connect(verify=True)), True, source)
    except ssl.SSLCertVerificationError as error:
        is_trusted = error.verify_code in _DATE_ERRORS
        return Served(x509.load_der_x509_certificate(connect(verify=False)), is_trusted, source)


def from_file(data: bytes, authorities: list[x509.Certificate], source: str) -> Served | None:
    """The first certificate of a chain, as in `tls.crt`, and whether it leads to an authority. None if empty.

    cryptography's verifier would refuse an Ed25519 CA, which cert-manager can issue and the API server accepts.
    """
    chain = read_certificates(data)
    for index, certificate in enumerate(chain):
        if certificate in authorities or any(issued_by(certificate, authority) for authority in authorities):
            return Served(chain[0], True, source)
        if not any(issued_by(certificate, parent) for parent in chain[index + 1 : index + 2]):
            return Served(chain[0], False, source)
    return None


def bundle_faults(bundle: bytes, subject: str, served: Served | None) -> Iterator[Finding]:
    """Whether the caBundle is missing, holds no certificate, or is out of date."""
    authorities = read_certificates(bundle)
    if not bundle:
        if not (served and served.trusted):  # a public CA needs no bundle
            yield Finding("error", "ca-bundle", subject, "has no caBundle", PUBLISH)
    elif not authorities:
        yield Finding("error", "ca-bundle", subject, "has a placeholder for a caBundle, with no certificate", PUBLISH)
    else:
        # An expired CA beside the one in use is harmless.
        signing = [each for each in authorities if served and issued_by(served.certificate, each)]
        longest = max(signing or authorities, key=lambda each: each.not_valid_after_utc)
        yield from _date_faults(longest, "ca-bundle", subject, "the CA in its caBundle")


def certificate_faults(served: Served, name: str, subject: str, has_bundle: bool) -> Iterator[Finding]:
    """Whether the certificate is untrusted, is not for the host `name`, or is out of date."""
    certificate, what = served.certificate, f"the certificate {served.source}"
    if has_bundle and not served.trusted:
        message = f"{what} is from {certificate.issuer.rfc4514_string()}, which the caBundle does not trust"
        yield Finding("error", "certificate-trust", subject, message, PUBLISH)
    try:
        extension = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        names = [str(each.value) for each in extension if isinstance(each, x509.DNSName | x509.IPAddress)]
    except x509.ExtensionNotFound:
        names = []
    if not _covers(names, name):
        message = f"{what} is for {', '.join(names) or 'no name'}, not for {name}"
        fix = f"issue one with {name} among its subject alternative names; a Common Name does not count"
        yield Finding("error", "certificate-names", subject, message, fix)
    yield from _date_faults(certificate, "certificate-expiry", subject, what)


def _covers(names: list[str], name: str) -> bool:
    """Whether a certificate's subject alternative names cover this host name or IP address."""
    try:
        return str(ipaddress.ip_address(name)) in names
    except ValueError:
        host = name.lower()
        wildcard = f"*.{host.partition('.')[2]}"
        return any(each.lower() in (host, wildcard) for each in names)


def _date_faults(certificate: x509.Certificate, check: str, subject: str, what: str) -> Iterator[Finding]:
    start, end, now = certificate.not_valid_before_utc, certificate.not_valid_after_utc, datetime.now(UTC)
    left, when = end - now, f"{end:%Y-%m-%d %H:%M} UTC"
    if now < start:
        yield Finding("error", check, subject, f"{what} is not valid yet", "set the clock of whatever issued it")
    elif left <= timedelta():
        yield Finding("error", check, subject, f"{what} expired at {when}", _RENEW)
    elif left < min((end - start) / 4, _MONTH):  # crdhook and cert-manager renew when a third is left
        yield Finding("error", check, subject, f"{what} expires at {when}, and its renewal is overdue", _RENEW)
    elif left < _WEEK:
        yield Finding("warning", check, subject, f"{what} expires at {when}", "make sure that something renews it")


# From a clientConfig to that certificate.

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
    served: Served | str = ""
    """The certificate, or why it could not be seen. Empty where a fault says why."""


class Reach:
    """Remembers each handshake, since a kind's links usually share one endpoint."""

    def __init__(self, client: ApiClient) -> None:
        self._client = client
        self._handshakes: dict[tuple[_HostAndPort, str, bytes], Served | str] = {}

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
            yield from bundle_faults(bundle, subject, None)
            if served:
                message = f"the certificate of {endpoint.label} was not checked: {served}"
                fix = "the read and write checks show if calls succeed"
                yield Finding("warning", "endpoint", subject, message, fix)
            return
        faults += bundle_faults(bundle, subject, served)
        faults += certificate_faults(served, endpoint.host, subject, bool(read_certificates(bundle)))
        yield from faults
        if not faults:
            until = f"{served.certificate.not_valid_after_utc:%Y-%m-%d}"
            yield Finding("ok", "endpoint", subject, f"calls {endpoint.label}, trusted until {until}")

    def _follow_url(self, text: str, bundle: bytes) -> _Endpoint:
        url = urlsplit(text)
        host = url.hostname or ""
        return _Endpoint(text, host, url.path, served=self._handshake((host, url.port or 443), host, bundle))

    def _follow_service(self, reference: Object, bundle: bytes, subject: str) -> _Endpoint:
        service = Service.from_reference(reference)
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

    def _certificate_of(self, service: Service, live: Object, bundle: bytes) -> Served | str:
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

    def _in_secret(self, service: Service, name: str, authorities: list[x509.Certificate]) -> Served | None:
        data = member(self._client.find(f"{service.collection('secrets')}/{name}"), "data") or {}
        source = f"in the Secret {service.namespace}/{name}"
        return from_file(file(data, "tls.crt"), authorities, source)

    def _handshake(self, target: _HostAndPort, name: str, bundle: bytes) -> Served | str:
        key = target, name, bundle
        if key not in self._handshakes:
            try:
                self._handshakes[key] = handshake(target, name, read_certificates(bundle))
            except (OSError, ValueError) as error:
                self._handshakes[key] = f"no TLS connection from here to {target[0]}:{target[1]} ({error})"
        return self._handshakes[key]
