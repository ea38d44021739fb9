"""The stash annotation's format. docs/stash.md is its specification."""

import base64
import zlib
from collections import Counter
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct
from msgspec.structs import asdict, replace

from crdhook import running
from crdhook.conversion import Event
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import Path, parse, under
from crdhook.jsontree.values import is_too_deep

FORMAT = 1
ANNOTATION_LIMIT = 262_144
"""The API server's limit on the bytes of all annotation keys and values together."""
COMPRESS_FROM = 4096
EXPANDED_LIMIT = 4 << 20
"""Bounds what a forged stash can expand to. etcd takes objects of up to 1.5 MiB."""

Keys = Annotated[tuple[str | Annotated[int, Meta(ge=0)], ...], Meta(min_length=1, max_length=256)]


class Entry(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """One change that turns the object which the rules give back into the original, such as spec.priority = 7."""

    path: Keys
    value: Any = UNSET
    was: str = ""
    """The fingerprint of what came back at the path; empty if nothing did."""
    op: Literal["set", "delete", "insert", "order", "move", "copy"] = "set"
    source: Keys | None = msgspec.field(default=None, name="from")


class ListIndex(Struct, omit_defaults=True):
    """Identifies the items of one list, in the order that entries' indexes refer to."""

    path: Keys
    ids: list[str | None]
    keys: tuple[str, ...] = ()
    inferred: bool = False
    """Whether the keys are only a guess, from the names of the items' fields."""
    bare: list[str] = []
    """For each item that no key identifies, the fingerprint of it without defaults and empty fields, if it has any."""
    traits: list[str] = []
    """Only release 0.2.0 wrote these: short fingerprints of each item's values."""


class SourceHash(Struct):
    """Ties the entries at or below `path` to what the other version held, `at` its path, when they were saved."""

    path: str
    at: str
    was: list[str]
    """For each distinct entry, one fingerprint of its value and of that one."""


class Record(Struct, omit_defaults=True):
    """The entries that one step saved for one version."""

    # Release 0.1.0 refuses a new field in an entry and ignores one in a record, so what is new about entries is here.
    version: str
    entries: list[Entry]
    lists: list[ListIndex] = []
    to: str = ""
    """The version that the step led to. Empty in a record of release 0.1.0, which has none of the fields below."""
    hid: dict[str, int] = {}
    """The paths that `added` or `removed` hid, each with how many of its segments the other version did show."""
    anchors: list[SourceHash] = []
    has_function: bool = msgspec.field(default=False, name="seen")
    """Whether the step had a `function`, which sees hidden fields."""
    state: Literal["", "waiting", "spare"] = ""
    """`waiting` for an app that knows the fields; or `spare`, a copy of values that only a rollback would need."""
    empty: list[Keys] = []
    """The keyed lists that were empty in the version `to`, by its names. `empty_lists` says why."""

    def part(self, entries: list[Entry]) -> "list[Record]":
        """The record with only these of its entries and what describes them; none if there are no entries."""
        if not entries:
            return []
        if len(entries) == len(self.entries):
            return [self]
        used = {entry.path[:depth] for entry in entries for depth in range(len(entry.path) + 1)}
        lists = [table for table in self.lists if table.path in used]
        anchors = [anchor for anchor in self.anchors if any(is_below(e.path, anchor.path) for e in entries)]
        hid = {text: depth for text, depth in self.hid.items() if any(is_below(e.path, text) for e in entries)}
        empty = [path for path in self.empty if path[:1] in used]
        return [replace(self, entries=entries, lists=lists, anchors=anchors, hid=hid, empty=empty)]


def is_below(path: Path, pattern: str) -> bool:
    return under(path, parse_pattern(pattern))


@lru_cache(1024)
def parse_pattern(pattern: str) -> Path:
    try:
        return parse(pattern)
    except DefinitionError:  # forged; nothing is below this
        return (-1,)


class Loss(Struct):
    """An entry that a conversion dropped in doubt. Conversion cannot warn, so the next write does."""

    version: str
    path: Keys
    reason: str


def losses(events: list[Event]) -> list[Loss]:
    dropped: list[Any] = [event for event in events if event.kind == "dropped"]
    return [Loss(event.version, event.path, event.reason) for event in dropped]


class Stash(Struct, omit_defaults=True):
    """The whole annotation. `v` is its format, and `zlib` stands for all the rest in a large one."""

    v: int
    records: list[Record] = []
    zlib: str = ""
    later: str = ""
    """A stash in a later format, carried along whole."""
    lost: list[Loss] = []


class _Header(Struct):
    v: int


class _LooseRecord(Record):
    entries: list[msgspec.Raw]  # type: ignore[assignment]


class _Loose(Struct):
    """For reading a damaged stash part by part, so that one bad entry does not cost the others."""

    v: int
    records: list[msgspec.Raw] = []
    later: str = ""


_decode = msgspec.json.Decoder(Stash).decode
_encode = msgspec.json.Encoder(order="deterministic").encode
_UNREADABLE = (msgspec.DecodeError, ValueError, TypeError, RecursionError, zlib.error)


def read(text: Any, version: str, events: list[Event]) -> Stash:
    """Whatever is readable in an annotation. Junk never raises."""
    try:
        stash = _read(text, version, events)
        if stash.zlib:
            stash = _read(inflate(stash.zlib).decode(), version, events)
        if stash.later and not _is_later_format(stash.later):
            # `write` gives it as the whole annotation, so it would be the next reader's stash, which nobody has judged.
            events.append(Event("corrupt", version, reason="`later` is not in a later format"))
            stash.later = ""
        return Stash(FORMAT, stash.records, later=stash.later, lost=stash.lost)
    except _UNREADABLE as error:
        if isinstance(error, RecursionError) and not is_too_deep(text.encode()):
            raise  # real data that is too deep for this Python. The server names the object, and drops nothing
        events.append(Event("corrupt", version, reason=type(error).__name__))
        return Stash(FORMAT)


def inflate(packed: str) -> bytes:
    """The bytes behind base64 and zlib. Raises ValueError or zlib.error for junk."""
    running.require_worker()  # a few bytes can stand for megabytes
    inflater = zlib.decompressobj()
    expanded = inflater.decompress(base64.b64decode(packed, validate=True), EXPANDED_LIMIT)
    if not inflater.eof:
        raise ValueError(f"is cut short or expands past {EXPANDED_LIMIT} bytes")
    return expanded


def _is_later_format(text: str) -> bool:
    try:
        return msgspec.json.decode(text, type=_Header).v > FORMAT
    except _UNREADABLE:
        return False


def _read(text: str, version: str, events: list[Event]) -> Stash:
    try:
        stash = _decode(text)
        if stash.v == FORMAT:
            return stash
    except msgspec.ValidationError:
        pass
    found = msgspec.json.decode(text, type=_Header).v
    if found > FORMAT:
        return Stash(FORMAT, later=text)
    if found < FORMAT:
        raise ValueError("no such format")
    return _read_damaged(text, version, events)


def _read_damaged(text: str, version: str, events: list[Event]) -> Stash:
    def readable(parts: list[msgspec.Raw], kind: Any) -> list[Any]:
        kept = []
        for part in parts:
            try:
                kept.append(msgspec.json.decode(part, type=kind))
            except msgspec.ValidationError:
                events.append(Event("corrupt", version, reason="malformed entry"))
        return kept

    loose = msgspec.json.decode(text, type=_Loose)
    records = []
    for record in readable(loose.records, _LooseRecord):
        fields: dict[str, Any] = asdict(record) | {"entries": readable(record.entries, Entry)}
        records.append(Record(**fields))
    return Stash(FORMAT, [record for record in records if record.entries], later=loose.later)


def write(records: list[Record], later: str = "", lost: list[Loss] | None = None) -> str:
    """The annotation's value; empty if there is nothing to keep."""
    if not records and not lost:
        return later
    if len(records) > 1:
        records = sorted(records, key=lambda record: record.version)
    text = _encode(Stash(FORMAT, records, later=later, lost=lost or []))
    # Past the bound it stays plain: too large to store, which is reported, rather than stored and unreadable.
    if COMPRESS_FROM <= len(text) < EXPANDED_LIMIT:
        text = min(text, _encode(Stash(FORMAT, zlib=base64.b64encode(zlib.compress(text)).decode())), key=len)
    return text.decode()


def without_list_aids(record: Record) -> Record:
    """Smaller, at the price of doubt where an inferred key stops being unique, or an item gains an empty field."""
    lists = []
    for table in record.lists:
        keys = [text and text.partition(".")[0] for text in table.ids]
        counts = Counter(keys)
        ids = [key if key and counts[key] == 1 else text for key, text in zip(keys, table.ids, strict=True)]
        lists.append(ListIndex(table.path, ids, table.keys, table.inferred))
    return replace(record, lists=lists)


def without_provenance(record: Record) -> Record:
    """Smaller, at the price of not outliving a change of the rules."""
    return Record(record.version, record.entries, record.lists)


def section(records: list[Record], *, status: bool) -> list[Record]:
    """The entries for status, or all the others. A write changes one of the two."""
    parts = []
    for record in records:
        parts += record.part([entry for entry in record.entries if (entry.path[0] == "status") is status])
    return parts
