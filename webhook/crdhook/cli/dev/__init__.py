"""`crdhook dev`: an API server and the webhook, kept in step with the app's files.

This process never imports the app. Each state of it lives in a process of its own (loaded_app.py), and reload.py takes
the cluster from one state to the next.
"""

import os
import shlex
import signal
import time

import click

from crdhook.cli.dev.loaded_app import LoadedApp
from crdhook.cli.dev.reload import DevCluster
from crdhook.cli.options import app_option
from crdhook.errors import CrdhookError
from crdhook.testing.apiserver.cluster import Cluster

_POLL_SECONDS = 0.2


@click.command("dev")
@app_option
def command(app_location: str) -> None:
    """Run an API server and the webhook, and reload the app and its CRDs when a file changes.

    Prints the KUBECONFIG to use. Objects are kept through reloads, and deleted with the API server at Ctrl-C. Needs
    etcd, kube-apiserver and kubectl on PATH or in KUBEBUILDER_ASSETS, and never touches another cluster.
    """
    # For the child processes. Python would take a .pyc for current after two edits of one size within a second.
    os.environ.update(PYTHONDONTWRITEBYTECODE="1", PYTHONUNBUFFERED="1")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _stop)
    try:
        app = LoadedApp(app_location)
        app.require_loaded()
        click.echo("Starting an API server", err=True)
        with Cluster() as cluster:
            dev = DevCluster(cluster)
            _load(dev, app)
            click.echo(f"export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}")
            click.echo("Paste that line in another terminal. Ctrl-C deletes the API server and its objects.", err=True)
            _follow_edits(dev, app)
    except KeyboardInterrupt:
        click.echo("Stopped", err=True)


def _stop(*_: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # a second one would cut the clean-up short
    raise KeyboardInterrupt


def _follow_edits(dev: DevCluster, app: LoadedApp) -> None:
    while True:
        while not app.changed_files():
            dev.show_log()
            time.sleep(_POLL_SECONDS)
        time.sleep(_POLL_SECONDS)  # an editor may save in several writes, or several files
        click.echo(f"\nChanged: {', '.join(map(os.path.relpath, app.changed_files()))}", err=True)
        app = LoadedApp(app.location, app.files)
        try:
            _load(dev, app)
        except (CrdhookError, TimeoutError) as error:
            if not app.changed_files():
                click.echo(f"Error: {error}\nStill serving {dev.app.summary}. Save a file to try again.", err=True)
        if app is not dev.app:
            app.close()


def _load(dev: DevCluster, app: LoadedApp) -> None:
    dev.switch_to(app)
    click.echo(f"Serving {app.summary}", err=True)
