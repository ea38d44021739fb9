"""The stash annotation's format. docs/stash.md is its specification."""

import base64
import zlib
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct

from crdhook.conversion.events import Event

FORMAT = 1
ANNOTATION_LIMIT = 262_144
"""The API server's limit on the bytes of all annotation keys and values together."""
COMPRESS_FROM = 4096
EXPANDED_LIMIT = 4 << 20
"""Bounds what a forged stash can expand to. etcd takes objects of up to 1.5 MiB."""

Keys = Annotated[tuple[str | Annotated[int, Meta(ge=0)], ...], Meta(min_length=1, max_length=256)]


class Entry(Struct, omit_defaults=True, forbid_unknown_fields=True):
    path: Keys
    value: Any = UNSET
    was: str = ""
    """The fingerprint of what came back at the path; empty if nothing did."""
    op: Literal["set", "delete", "insert", "order", "move", "copy"] = "set"
    source: Keys | None = msgspec.field(default=None, name="from")


class Table(Struct, omit_defaults=True):
    """Identifies the items of one list, in the order that entries' indexes refer to."""

    path: Keys
    ids: list[str | None]
    keys: tuple[str, ...] = ()


class Record(Struct, omit_defaults=True):
    version: str
    entries: list[Entry]
    lists: list[Table] = []


class Stash(Struct, omit_defaults=True):
    v: int
    records: list[Record] = []
    zlib: str = ""
    later: str = ""
    """A stash in a later format, carried along whole."""


class _Header(Struct):
    v: int


class _LooseRecord(Struct):
    version: str
    entries: list[msgspec.Raw]
    lists: list[Table] = []


class _Loose(Struct):
    v: int
    records: list[msgspec.Raw] = []
    later: str = ""


_decode = msgspec.json.Decoder(Stash).decode
_encode = msgspec.json.Encoder(order="deterministic").encode
_UNREADABLE = (msgspec.DecodeError, ValueError, TypeError, RecursionError, zlib.error)


def read(text: Any, version: str, events: list[Event]) -> Stash:
    """Whatever is readable in an annotation. Never raises."""
    try:
        stash = _read(text, version, events)
        # The server looks for this word, spelled plainly, to keep the work off its event loop.
        if stash.zlib and "zlib" in text:
            inflater = zlib.decompressobj()
            expanded = inflater.decompress(base64.b64decode(stash.zlib, validate=True), EXPANDED_LIMIT)
            if not inflater.eof:
                raise ValueError(f"is cut short or expands past {EXPANDED_LIMIT} bytes")
            stash = _read(expanded.decode(), version, events)
        return Stash(FORMAT, stash.records, later=stash.later)
    except _UNREADABLE as error:
        events.append(Event("corrupt", version, reason=type(error).__name__))
        return Stash(FORMAT)


def _read(text: str, version: str, events: list[Event]) -> Stash:
    try:
        if (stash := _decode(text)).v == FORMAT:
            return stash
    except msgspec.ValidationError:
        pass
    found = msgspec.json.decode(text, type=_Header).v
    if found > FORMAT:
        return Stash(FORMAT, later=text)
    if found < FORMAT:
        raise ValueError("no such format")

    def readable(parts: list[msgspec.Raw], kind: Any) -> list[Any]:
        kept = []
        for part in parts:
            try:
                kept.append(msgspec.json.decode(part, type=kind))
            except msgspec.ValidationError:
                events.append(Event("corrupt", version, reason="malformed entry"))
        return kept

    loose = msgspec.json.decode(text, type=_Loose)
    records = [Record(r.version, readable(r.entries, Entry), r.lists) for r in readable(loose.records, _LooseRecord)]
    return Stash(FORMAT, [record for record in records if record.entries], later=loose.later)


def write(records: list[Record], later: str = "") -> str:
    """The annotation's value; empty if there is nothing to keep."""
    if not records:
        return later
    if len(records) > 1:
        records = sorted(records, key=lambda record: record.version)
    text = _encode(Stash(FORMAT, records, later=later))
    # Past the bound it stays plain: too large to store, which is reported, rather than stored and unreadable.
    if COMPRESS_FROM <= len(text) < EXPANDED_LIMIT:
        text = min(text, _encode(Stash(FORMAT, zlib=base64.b64encode(zlib.compress(text)).decode())), key=len)
    return text.decode()
