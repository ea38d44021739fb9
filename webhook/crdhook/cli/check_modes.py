"""`--check-mode`, which `serve` and `manifests` share, and the names that it and `validate --skip` take."""

from difflib import get_close_matches
from typing import cast, get_args

import click

from crdhook.admission.modes import ADJUSTABLE, FIXED, UNKNOWN_KIND, Mode, Modes
from crdhook.app import App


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


def require_checks(app: App, modes: Modes, flag: str = "--check-mode") -> None:
    """Raises a usage error for a name that is no check of the app, or a built-in one that must keep its mode."""
    checks: set[str] = set(ADJUSTABLE)
    mutators: set[str] = set()
    for kind in app.kinds:
        checks.update(check.name for check in kind.admission.checks)
        mutators.update(mutator.name for mutator in kind.admission.mutators)
    for name, mode in modes.items():
        if name in checks:
            continue
        if name in FIXED and FIXED[name].mode == mode:
            continue
        if name == UNKNOWN_KIND and mode != "off":
            continue
        if name == UNKNOWN_KIND:
            reason = f"{name} is built in, and must deny or warn: a write must not go unchecked in silence"
        elif name in FIXED:
            reason = f"{name} is built in, and must stay at {FIXED[name].mode}: {FIXED[name].why}"
        elif name in mutators:
            reason = f"{name} is a mutator, and only checks can be changed this way"
        elif close := get_close_matches(name, checks, 1):
            reason = f"the app has no check {name!r}; did you mean {close[0]}?"
        else:
            reason = f"the app has no check {name!r}; name one of: {', '.join(sorted(checks))}"
        raise click.BadParameter(reason, param_hint=f"'{flag}'")
