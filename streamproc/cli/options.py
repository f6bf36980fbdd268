"""Reads a settings model from the command line, then the environment, then a TOML file."""

import argparse
import importlib
import os
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import SecretStr, ValidationError
from pydantic.fields import FieldInfo

from streamproc.cli.main import COMMANDS
from streamproc.errors import SettingsError
from streamproc.settings.base import DURATION, Positional, Settings, spell_duration

S = TypeVar("S", bound=Settings)


def flag(name: str) -> str:
    return "--" + name.removeprefix("streamproc_").rstrip("_").replace("_", "-")


def variable(name: str) -> str:
    return "STREAMPROC_" + name.rstrip("_").upper()


def groups(model: type[Settings]) -> Iterator[tuple[str, dict[str, FieldInfo]]]:
    """Each titled group with its fields, the command's own first."""
    left = dict(model.model_fields)
    for group in model.__mro__:
        if own := {name: left.pop(name) for name in vars(group).get("__annotations__", ()) if name in left}:
            assert issubclass(group, Settings)
            title = "Options" if group is model else group.model_config.get("title")
            yield title or "Options", own


def is_secret(field: FieldInfo) -> bool:
    """Secrets have no option, since other users of a machine can read a command line."""
    return SecretStr in (field.annotation, *get_args(field.annotation))


def default_text(field: FieldInfo) -> str:
    default = field.default
    if field.is_required() or default is None or default == () or default is False:
        return ""
    if DURATION in field.metadata:
        return spell_duration(default)
    return ", ".join(map(str, default)) if isinstance(default, tuple) else str(default)


def parse(parser: argparse.ArgumentParser, model: type[S], arguments: Sequence[str]) -> S:
    parser.add_argument("--config", metavar="FILE", help="TOML file of options, such as bucket = '1h'")
    parser.epilog = "Each option is also a variable: --app-id is STREAMPROC_APP_ID."
    for title, fields in groups(model):
        section = parser.add_argument_group(title)
        for name, field in fields.items():
            if not is_secret(field):
                _add_option(section, name, field)
    given = vars(parser.parse_args(arguments))
    path = given.pop("config") or os.environ.get(variable("config"))
    stored = _read_toml(Path(path), model) if path else {}
    try:
        return model(**{key: value for key, value in stored.items() if not os.getenv(variable(key))} | given)
    except ValidationError as error:
        raise SettingsError(_first_problem(error, model)) from None


def _add_option(section: argparse._ArgumentGroup, name: str, field: FieldInfo) -> None:
    default = default_text(field)
    text = f"{field.description or ''}{f' Default: {default}.' if default else ''}".replace("%", "%%")
    common: dict[str, Any] = {"help": text, "default": argparse.SUPPRESS}
    if Positional in field.metadata:
        section.add_argument(name, metavar=name.upper(), nargs="?", **common)
    elif field.annotation is bool:
        section.add_argument(flag(name), dest=name, action=argparse.BooleanOptionalAction, **common)
    else:
        origin = get_origin(field.annotation)
        word = "DURATION" if DURATION in field.metadata else name.rstrip("_").rpartition("_")[2].upper()
        choices = "|".join(map(str, get_args(field.annotation))) if origin is Literal else None
        action = "append" if origin is tuple else "store"
        section.add_argument(flag(name), dest=name, action=action, metavar=choices or word, **common)


def _read_toml(path: Path, model: type[Settings]) -> dict[str, Any]:
    """One file can serve every command, so a key is refused only if no command knows it."""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read --config {path}: {error}") from None
    names = {flag(name): name for name in model.model_fields}
    if foreign := [key for key in table if flag(key) not in names]:
        models = (importlib.import_module(f"streamproc.cli.{command}").Options for command in COMMANDS)
        known = {flag(name) for other in models for name in other.model_fields}
        if unknown := [key for key in foreign if flag(key) not in known]:
            raise SettingsError(f"{path} has the unknown key {unknown[0]!r}; keys are named as the options")
    return {names[flag(key)]: value for key, value in table.items() if key not in foreign}


def _first_problem(error: ValidationError, model: type[Settings]) -> str:
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return message
    name = str(problem["loc"][0])
    field = model.model_fields.get(name)
    label = name.upper() if field and Positional in field.metadata else flag(name)
    if problem["type"] == "missing":
        return f"{label} is required"
    shown = "" if field and is_secret(field) else f" {problem['input']!r}"
    return f"{label}{shown}: {message[0].lower()}{message[1:]}"
