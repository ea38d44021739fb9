"""Flags and arguments that several commands share."""

import functools
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import timedelta
from difflib import get_close_matches
from typing import Any, TypeVar, cast, get_args

import click

from crdhook.admission.checks import ADJUSTABLE, FIXED, Mode, Modes
from crdhook.app import Kind
from crdhook.app.loading import App, load_app
from crdhook.errors import CrdhookError, Unconvertible
from crdhook.install.webhooks import Policy
from crdhook.lifecycle.report import Findings, Report
from crdhook.problems import printable
from crdhook.schema.amounts import DAY, GO_UNITS, nanoseconds
from crdhook.schema.objectmeta import parse_selector
from crdhook.transforms import quantity

# The values of flags.

_CENTURY = timedelta(days=36500)


def parsed(parse: Callable[[str], Any]) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    """A click callback that parses a flag's value, if it has one. The parser's CrdhookError becomes a usage error."""

    def callback(_: click.Context, __: click.Parameter, text: str | None) -> Any:
        if text is None:
            return None
        try:
            return parse(text)
        except CrdhookError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def duration(text: str) -> timedelta:
    """A duration in Go's style, with days added: `90s`, `1h30m`, `30d` or `0`."""
    with suppress(Unconvertible):
        span = timedelta(microseconds=nanoseconds(text, GO_UNITS | {"d": DAY}) // 1000)
        if timedelta() <= span <= _CENTURY:
            return span
    raise CrdhookError(f"{text!r} is not a duration such as 90s, 1h30m or 30d, of at most 100 years")


def size(text: str) -> int:
    """A number of bytes in Kubernetes' style: `1048576`, `500k` or `64Mi`."""
    with suppress(Unconvertible):
        amount = quantity(text.removesuffix("B"))
        if 1 <= amount < 2**63 and amount.denominator == 1:
            return int(amount)
    raise CrdhookError(f"{text!r} is not a size such as 1048576 or 64Mi")


_Command = TypeVar("_Command", bound=Callable[..., Any])

# The app, its kinds and the cluster.

app_option = click.option(
    "--app",
    "app_location",
    default="conversions",
    show_default=True,
    metavar="PATH",
    help="The file, folder or module that declares the resources.",
)
kinds_argument = click.argument("kinds", nargs=-1, metavar="[KIND]...")
dry_run_option = click.option("--dry-run", is_flag=True, help="Have the API server try each write, and store none.")
chunk_option = click.option(
    "--chunk-size", type=click.IntRange(1), default=200, show_default=True, metavar="N", help="Objects in one page."
)
all_namespaces_option = click.option("-A", "--all-namespaces", hidden=True, expose_value=False, is_flag=True)
"""Accepted for those who type it from habit. It changes nothing, since all namespaces is the default."""


def cluster_options(command: _Command) -> _Command:
    """Adds `--kubeconfig` and `--context`, which are what `ApiClient` takes."""
    kubeconfig = click.option("--kubeconfig", metavar="FILE", help="Default: $KUBECONFIG, else ~/.kube/config.")
    context = click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
    return kubeconfig(context(command))


def chosen_kinds(app_location: str, names: tuple[str, ...]) -> list[Kind]:
    """Load the app, and return the kinds that `kinds_argument` names, each once. With no names, that is all."""
    app = load_app(app_location)
    if not names:
        return app.kinds
    return list(dict.fromkeys(map(app.named, names)))


def kinds_with(app: App, target: str) -> list[Kind]:
    """The kinds that can be converted to `--to TARGET`. It is an error if there are none."""
    group, _, version = target.rpartition("/")
    in_group = [kind for kind in app.kinds if group in ("", kind.crd.group)]
    kinds = [kind for kind in in_group if kind.converter and version in kind.crd.versions]
    if in_group and all(not kind.converter for kind in in_group):
        raise CrdhookError(f"{in_group[0].why_no_converter}, so this app cannot convert it")
    if not kinds:
        raise CrdhookError(printable(f"--to {target}: no kind has this version; the app has {app.summary()}"))
    return kinds


def converted_kinds(app: App, names: tuple[str, ...] = ()) -> list[Kind]:
    """The same for a command about conversion. Any other kind is refused if it is named, and else skipped aloud."""
    kinds = list(dict.fromkeys(map(app.named, names)))
    for kind in kinds or app.kinds:
        if kind.converter:
            continue
        reason = kind.why_no_converter
        if names:
            raise CrdhookError(f"{reason}, and this command is for the CRDs that the app converts")
        click.echo(f"note: {reason}, so it is skipped", err=True)
    return kinds or app.converted


# `--check-mode`, which `serve` and `manifests` share, and the names that it and `validate --skip` take.


def _parse(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> Modes:
    """Of two modes for one check the later wins, so that a patch can append to a Deployment's arguments."""
    modes: dict[str, Mode] = {}
    for value in values:
        name, _equals, mode = value.rpartition("=")
        if not name or "=" in name or mode not in get_args(Mode):
            raise click.BadParameter(f"{value!r} is not CHECK=deny, CHECK=warn or CHECK=off; repeat the flag for more")
        modes[name] = cast(Mode, mode)
    return modes


check_mode_option = click.option(
    "--check-mode",
    "check_modes",
    multiple=True,
    metavar="CHECK=deny|warn|off",
    callback=_parse,
    help="Enforce a check, have it only warn, or turn it off. CHECK is its function's name, or a built-in one's.",
)


def allowed_modes(app: App) -> dict[str, tuple[Mode, ...]]:
    """The modes that each check may be given, the built-in ones among them."""
    allowed: dict[str, tuple[Mode, ...]] = {name: (fixed.mode,) for name, fixed in FIXED.items()}
    return allowed | dict.fromkeys(_adjustable(app), get_args(Mode))


def _adjustable(app: App) -> list[str]:
    return sorted({*ADJUSTABLE, *(check.name for kind in app.kinds for check in kind.admission.checks)})


def mode_fault(app: App, name: str, mode: str) -> str | None:
    """Why the check of this name cannot have this mode, or None if it can."""
    if mode in allowed_modes(app).get(name, ()):
        return None
    if name in FIXED:
        return f"{name} is built in, and must stay at {FIXED[name].mode}: {FIXED[name].why}"
    if any(mutator.name == name for kind in app.kinds for mutator in kind.admission.mutators):
        return f"{name} is a mutator, and only checks can be changed this way"
    if close := get_close_matches(name, _adjustable(app), 1):
        return f"the app has no check {name!r}; did you mean {close[0]}?"
    return f"the app has no check {name!r}; name one of: {', '.join(_adjustable(app))}"


def require_checks(app: App, modes: Modes, flag: str = "--check-mode") -> None:
    """Raises a usage error for a name that is no check of the app, or a built-in one that must keep its mode."""
    for name, mode in modes.items():
        if reason := mode_fault(app, name, mode):
            raise click.BadParameter(reason, param_hint=f"'{flag}'")


# The flags that shape the webhook configurations, which `serve`, `register` and `manifests` share.


def policy_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the admission flags, and passes them on as `policy`."""

    @click.option(
        "--failure-policy",
        type=click.Choice(["Fail", "Ignore"]),
        default=Policy.failure,
        show_default=True,
        help="What becomes of a write when the admission webhook cannot be called.",
    )
    @click.option(
        "--timeout",
        type=click.IntRange(1, 30),
        default=Policy.timeout,
        show_default=True,
        metavar="SECONDS",
        help="How long the API server waits for an admission reply.",
    )
    @click.option(
        "--namespace-selector",
        metavar="SELECTOR",
        default="",
        help="Admit only in namespaces with these labels, written as for kubectl -l. Default: all.",
    )
    @functools.wraps(command)
    def with_policy(failure_policy: str, timeout: int, namespace_selector: str, **others: Any) -> None:
        try:
            parse_selector(namespace_selector)
        except CrdhookError as error:
            raise click.BadParameter(str(error), param_hint="'--namespace-selector'") from None
        command(policy=Policy(failure_policy, timeout, namespace_selector), **others)

    return with_policy


# `--accept`, for `check` and `diff`.

accept_option = click.option(
    "--accept",
    "accepted",
    multiple=True,
    metavar="NAME",
    help="Leave out the finding CHECK:SUBJECT, or all notes and warnings of a CHECK, as resource.accept(NAME) does.",
)


def leave_out_accepted(report: Report, names: Collection[str]) -> None:
    """They are only counted."""
    found = report.findings
    report.findings = Findings(each for each in found if not each.is_accepted(names))
    if left_out := len(found) - len(report.findings):
        report.counts["accepted"] = left_out
