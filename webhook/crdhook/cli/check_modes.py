"""`--check-mode`, which `serve` and `manifests` share, and the names that it and `validate --skip` take."""

from difflib import get_close_matches
from typing import cast, get_args

import click

from crdhook.admission.checks import ADJUSTABLE, FIXED, Mode, Modes
from crdhook.app.loading import App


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
