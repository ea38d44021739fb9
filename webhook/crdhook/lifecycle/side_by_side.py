"""Reading every object in several versions at once, one page of each at a time."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby

from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.paths import path_of, storage_key
from crdhook.errors import PermissionDenied
from crdhook.jsontree.values import Object
from crdhook.lifecycle.report import name_of
from crdhook.schema.crd import Crd

_REREADS = 5
_OUTAGE = 12  # this many failed reads in a row mean that the webhook is down, not that the objects are bad


class SideBySide:
    """Gives each object as a dict by version, all at one resourceVersion. A version that cannot be read is left out."""

    def __init__(self, api: ApiClient, live: Crd, versions: list[str], unreadable: Callable[[str, str], None]) -> None:
        """`unreadable` is told the object, or the version, that could not be read, and why."""
        self._api, self._live, self._versions, self._unreadable = api, live, versions, unreadable
        self._failed_lists: dict[str, ApiError] = {}
        self._failures_in_a_row = Counter[str]()

    def objects(self, namespace: str | None) -> Iterator[dict[str, Object]]:
        """Merges one list for each version. They come in the same order, so only a page of each is held."""
        lists = [self._listed(version, namespace) for version in self._versions]
        for _, group in groupby(heapq.merge(*lists, key=_key), key=_key):
            views = dict(group)
            if len(views) < len(self._versions) or not _is_one_revision(views):
                views = self._read_again(views)
            if views:
                yield views
        for version, error in self._failed_lists.items():
            self._unreadable(version, f"cannot be listed: {error}")

    def _listed(self, version: str, namespace: str | None) -> Iterator[tuple[str, Object]]:
        try:
            for obj in self._api.objects(self._live, version, namespace):
                yield version, obj
        except ApiError as error:
            self._failed_lists[version] = error
            if isinstance(error, PermissionDenied) or len(self._failed_lists) == len(self._versions):
                raise

    def _read_again(self, listed: dict[str, Object]) -> dict[str, Object]:
        """Get the object in each version, since the lists disagree on it or lack it. Empty if it has been deleted."""
        first_version, obj = next(iter(listed.items()))
        versions = [version for version in self._versions if self._failures_in_a_row[version] < _OUTAGE]
        if listed.keys() >= set(versions) and _is_one_revision(listed):
            return listed  # it lacks only the versions that have been given up on
        for _ in range(_REREADS):
            views = self._get(obj, versions)
            if _is_one_revision(views):
                return views
            versions = list(views)  # a version that has failed is not tried, or reported, again
        self._unreadable(name_of(obj), f"changed on each of {_REREADS} reads, so its versions were not compared")
        return {first_version: obj}

    def _get(self, obj: Object, versions: list[str]) -> dict[str, Object]:
        """The object in those of the versions that can be read. Empty if it has been deleted."""
        views = {}
        for version in versions:
            try:
                views[version] = self._api.get(path_of(self._live, version, obj))
                self._failures_in_a_row[version] = 0
            except ApiError as error:
                if error.status == 404:
                    return {}
                if error.status < 500:
                    raise
                self._failures_in_a_row[version] += 1
                self._unreadable(name_of(obj), f"cannot be read as {version}: {error}")
        return views


def _key(listed: tuple[str, Object]) -> str:
    return storage_key(listed[1])


def _is_one_revision(views: dict[str, Object]) -> bool:
    return len({obj["metadata"]["resourceVersion"] for obj in views.values()}) <= 1
