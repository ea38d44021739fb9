"""Refusing a check or mutator whose type annotations name a model that it will not be given."""

import inspect
from collections.abc import Callable
from typing import Any

from crdhook.errors import DefinitionError
from crdhook.schema.crd import Crd, VersionInfo


def require_own_model(function: Callable[..., Any], version: VersionInfo, crd: Crd, role: str) -> None:
    """Raises `DefinitionError` if the object or `old` is annotated with models, of which none fits `version`."""
    if not any(each.model for each in crd.versions.values()):
        return  # pydantic may not even be loaded
    from crdhook.models.annotations import members_of

    try:
        parameters = list(inspect.signature(function, eval_str=True).parameters.values())
    except (NameError, AttributeError, SyntaxError):  # a name that only a type checker has
        return
    for parameter in [*parameters[:1], *(each for each in parameters[1:] if each.name == "old")]:
        models = [member for member in members_of(parameter.annotation)[0] if hasattr(member, "model_fields")]
        if not models or any(_fits(model, version, crd) for model in models):
            continue
        name = getattr(function, "__name__", type(function).__name__)
        given = version.model.__name__ if version.model else "dict"
        fix = f"annotate it with {given}"
        for other in crd.versions.values():
            if other.model is models[0]:
                fix += f", or declare the {role} for {other.name}"
        raise DefinitionError(
            f"{role} {name} is for {version.name}, so {parameter.name} is a {given}, not a {models[0].__name__}; {fix}"
        )


def _fits(annotated: Any, version: VersionInfo, crd: Crd) -> bool:
    if version.model is None or not issubclass(version.model, annotated):
        return False
    if all(other.model is not annotated for other in crd.versions.values()):
        return True  # a base that versions share
    # One version's model may be derived from another's, and replace its spec.
    own = version.model.model_fields
    return all(own[name].annotation == field.annotation for name, field in annotated.model_fields.items())
