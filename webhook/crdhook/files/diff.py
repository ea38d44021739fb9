"""The difference between two texts, in the form that `patch` takes, and in time that grows with their length."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from difflib import Match, SequenceMatcher


def unified_diff(old_text: str, new_text: str, name: str) -> str:
    old, new = _lines(old_text), _lines(new_text)
    lines = [f"--- {name}\n", f"+++ {name}\n"]
    for hunk in _AnchoredMatcher(old, new).get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_stop, _, new_stop) = hunk[0], hunk[-1]
        lines.append(f"@@ -{old_start + 1},{old_stop - old_start} +{new_start + 1},{new_stop - new_start} @@\n")
        for tag, old_from, old_to, new_from, new_to in hunk:
            if tag == "equal":
                lines += [f" {line}" for line in old[old_from:old_to]]
            else:
                lines += [f"-{line}" for line in old[old_from:old_to]]
                lines += [f"+{line}" for line in new[new_from:new_to]]
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _lines(text: str) -> list[str]:
    """Split at newlines only, and keep them. `splitlines` would also split at characters that `patch` does not."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


class _AnchoredMatcher(SequenceMatcher[str]):
    """difflib's search is quadratic, so it is given only the gaps between lines that surely correspond."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for old_at, new_at in self._matching_lines():
            if blocks and (blocks[-1].a + blocks[-1].size, blocks[-1].b + blocks[-1].size) == (old_at, new_at):
                blocks[-1] = blocks[-1]._replace(size=blocks[-1].size + 1)
            else:
                blocks.append(Match(old_at, new_at, 1))
        return [*blocks, Match(len(self._old), len(self._new), 0)]

    def _matching_lines(self) -> Iterator[tuple[int, int]]:
        old_from = new_from = 0
        end = len(self._old), len(self._new)
        for old_to, new_to in (*_anchors(self._old, self._new), end):
            if old_from < old_to and new_from < new_to:
                gap = SequenceMatcher(None, self._old[old_from:old_to], self._new[new_from:new_to])
                for old_at, new_at, size in gap.get_matching_blocks():
                    yield from ((old_from + old_at + step, new_from + new_at + step) for step in range(size))
            if (old_to, new_to) != end:
                yield old_to, new_to
            old_from, new_from = old_to + 1, new_to + 1


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """A line that both texts have equally often, such as `kind: Job`, is paired in order: first with first."""
    in_old, in_new = _places(old), _places(new)
    pairs: list[tuple[int, int]] = []
    for line, places in in_old.items():
        if len(places) == len(in_new[line]):
            pairs += zip(places, in_new[line], strict=True)
    return _longest_ascending(sorted(pairs))


def _places(lines: list[str]) -> defaultdict[str, list[int]]:
    places = defaultdict(list)
    for number, line in enumerate(lines):
        places[line].append(number)
    return places


def _longest_ascending(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most pairs that do not cross, found by patience sorting."""
    tops: list[tuple[int, int]] = []
    before: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in pairs:
        pile = bisect_left(tops, pair[1], key=lambda top: top[1])
        before[pair] = tops[pile - 1] if pile else None
        tops[pile : pile + 1] = [pair]
    chain = []
    last = tops[-1] if tops else None
    while last:
        chain.append(last)
        last = before[last]
    return chain[::-1]
