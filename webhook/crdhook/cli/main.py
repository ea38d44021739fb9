"""The `crdhook` command. Each subcommand is the `NAME_command` of a module here, imported only when it runs."""

import importlib
import sys
from typing import Any

import click

from crdhook.errors import CrdhookError
from crdhook.jsontree.values import allow_deep_nesting
from crdhook.workers.child import limited

_COMMANDS = {
    "init": "Write a working project.",
    "check": "Lint the app and search for objects that break the laws.",
    "convert": "Convert manifests to another version, offline.",
    "explain": "Show what a conversion does to each field, and why.",
    "validate": "Validate manifests as the API server would, offline.",
    "dev": "Run an API server and the webhook, and reload on each edit.",
    "docs": "Write a Markdown reference and JSON Schemas.",
    "serve": "Answer conversion and admission reviews over HTTPS.",
    "register": "Point a cluster at a running server.",
    "manifests": "Print everything that an install needs.",
    "chart": "Write a Helm chart for the app.",
    "wait": "Wait until the cluster has the release that was applied.",
    "diff": "Find breaking changes between a CRD and the app.",
    "audit": "Try the app on every live object, read-only.",
    "migrate": "Rewrite every object in the storage version.",
    "retire": "Prepare a version for removal from the CRD.",
    "doctor": "Check the live path and give a fix for each fault.",
    "unregister": "Detach the CRDs from the webhook.",
}
_MODULES = dict.fromkeys(("manifests", "chart"), "install")
_MODULES |= dict.fromkeys(("register", "wait", "migrate", "retire", "doctor", "unregister"), "cluster")
"""Any other command has a module of its own name."""
_RUN_USERS_CODE = {"check", "convert", "explain", "validate", "diff", "audit", "retire", "unregister"}


class _Commands(click.Group):
    """Imports a command only when it runs, and prints a user's mistake as one line instead of a traceback."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as a program, which sets its limits on nesting and on users' code. `main.main` leaves them alone."""
        allow_deep_nesting()
        if _RUN_USERS_CODE.isdisjoint(sys.argv[1:2]):
            return super().__call__(*args, **kwargs)
        with limited():
            return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"crdhook.cli.{_MODULES.get(cmd_name, cmd_name)}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        command.short_help = _COMMANDS[cmd_name]
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands for `--help` without importing them."""
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (CrdhookError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except RecursionError as error:
            message = "an object is nested too deeply for this Python; flatten it, or use Python 3.11 on Linux"
            raise click.ClickException(message) from error


@click.group("crdhook", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="crdhook")
def main() -> None:
    """Evolve a Kubernetes CRD without losing data."""
