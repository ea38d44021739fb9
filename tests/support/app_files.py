"""The resources of an app that a test has on disk."""

from crdhook.app.loading import load_app


def resources_of(location):
    return load_app(location).resources
