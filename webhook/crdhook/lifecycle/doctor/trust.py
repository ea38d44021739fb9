"""The caBundle and the serving certificate, judged as the API server would judge them."""

import ipaddress
import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from crdhook.certs.issue import pem, read_certificates
from crdhook.problems import Finding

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
    """The first certificate of a chain, as in `tls.crt`, and whether it leads to an authority. None if empty."""
    chain = read_certificates(data)
    for index, certificate in enumerate(chain):
        if certificate in authorities or any(_issued(certificate, authority) for authority in authorities):
            return Served(chain[0], True, source)
        if not any(_issued(certificate, parent) for parent in chain[index + 1 : index + 2]):
            return Served(chain[0], False, source)
    return None


def _issued(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    with suppress(ValueError, TypeError, InvalidSignature):
        certificate.verify_directly_issued_by(issuer)
        return True
    return False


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
        signing = [each for each in authorities if served and _issued(served.certificate, each)]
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
