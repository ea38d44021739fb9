"""Keeping a write from erasing managedFields.

To update managedFields, the API server converts the object to each manager's version. If that fails, it accepts the
patch all the same, and erases every entry. So a dry run goes first, and entries that are lost anyway are put back.
"""

from collections.abc import Callable
from functools import partial

from crdhook.cluster.client import ApiClient, ApiError, retry_on_conflict
from crdhook.errors import CrdhookError
from crdhook.jsontree.values import Object, encode
from crdhook.lifecycle.report import name_of
from crdhook.schema import managed_fields


class ConversionDown(CrdhookError):
    """Ends the run, since every further write would do harm."""


def require_conversion(api: ApiClient, objects: list[Object], dry_run: Callable[[Object], Object]) -> None:
    """Raises `ConversionDown` if writing would erase managedFields. Tries one object for each manager's version."""
    samples: dict[str, Object] = {}
    for obj in objects:
        for entry in managed_fields.entries(obj):
            samples[entry["apiVersion"]] = obj

    def try_on(obj: Object) -> None:
        _require_entries(dry_run(obj))

    for api_version, obj in samples.items():
        if api_version == obj["apiVersion"]:
            continue
        try:
            retry_on_conflict(partial(try_on, obj))
        except _Erased:
            raise ConversionDown(
                f"stopped: the API server cannot convert {name_of(obj)} to {api_version}, so a write would "
                "erase managedFields. See `crdhook doctor`, and run again"
            ) from None
        except ApiError:
            continue  # that object's own trouble, which its turn will show


def restore_owners(api: ApiClient, path: str, entries: list[Object], written: Object) -> Object:
    """Put back the entries that the write should have kept, if it lost them."""
    if not entries or managed_fields.entries(written):
        return written

    def put_back() -> Object:
        now = api.get(path)
        if managed_fields.entries(now):
            return now
        metadata = {"resourceVersion": now["metadata"]["resourceVersion"], "managedFields": entries}
        return _require_entries(api.patch(path, {"metadata": metadata}))

    try:
        return retry_on_conflict(put_back)
    except CrdhookError as error:
        raise ConversionDown(
            f"stopped: the API server erased the managedFields of {name_of(written)}, and they could not be put back "
            f"({error}). See `crdhook doctor`. They were: {encode(entries).decode()}"
        ) from error


class _Erased(ApiError):
    """A write came back with no managedFields. Counts as a server error, so that it is retried."""


def _require_entries(written: Object) -> Object:
    if not managed_fields.entries(written):
        raise _Erased(500, {"message": "conversion is failing"})
    return written
