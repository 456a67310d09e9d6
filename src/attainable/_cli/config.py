"""`--config FILE`: a command's options from TOML. It cannot replace files or run code without consent."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from attainable._util.atomic import protect_input
from attainable._util.errors import InputError, suggest_name
from attainable._util.user_code import CodeReference, parse_code_reference

CONSENT_OPTIONS = ("overwrite", "allow-code")


def get_option_name(parameter: Any) -> str:
    """Return the public name of a Typer parameter: `date-order` for `--date-order`, and `files` for `FILE...`."""
    if parameter.param_type_name == "argument":
        return (parameter.metavar or parameter.name).strip("[]").lower().replace("...", "s")
    return parameter.opts[0].removeprefix("--")


def get_option_values(context: typer.Context) -> dict[str, Any]:
    """Return the value of each option, keyed as in run.json."""
    return {
        get_option_name(parameter).replace("-", "_"): context.params[parameter.name]
        for parameter in context.command.params
        if parameter.name in context.params
    }


def is_from_config(context: typer.Context, parameter: str) -> bool:
    source = context.get_parameter_source(parameter)
    return source is not None and source.name == "DEFAULT_MAP"


def resolve_config_path(context: typer.Context, parameter: str, path: Path) -> Path:
    """Resolve and protect an input path that a text option holds. Options of type `Path` need no such call."""
    if is_from_config(context, parameter):
        path = context.meta["config_path"].parent / path
    protect_input(path)
    return path


def resolve_code_reference(context: typer.Context, parameter: str, text: str) -> CodeReference | None:
    """Parse an option's `FILE.py:NAME`, or return None if `text` has another form."""
    if (reference := parse_code_reference(text)) is None:
        return None
    path = resolve_config_path(context, parameter, reference.path)
    if is_from_config(context, parameter) and not get_option_values(context).get("allow_code"):
        raise InputError(
            f"{context.meta['config_path']} names the Python file {path}, and a config file cannot run code by itself. "
            "If you trust that file, add --allow-code to the command line."
        )
    return reference._replace(path=path)


def validate_consent(context: typer.Context) -> None:
    """Raise `InputError` if a flag in `CONSENT_OPTIONS` is set by the config file alone."""
    for parameter in context.command.params:
        name, key = get_option_name(parameter), str(parameter.name)
        if name in CONSENT_OPTIONS and context.params[key] and is_from_config(context, key):
            raise InputError(
                f"{context.meta['config_path']} sets {name}, which a config file cannot grant. "
                f"Add --{name} to the command line, or delete that line of the file."
            )


def _load_defaults(context: typer.Context, path: Path | None) -> Path | None:
    """Make the file's values the options' defaults, so that the command line overrides them and Typer checks both."""
    if path is None:
        return None
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}. Write lines such as: seed = 1") from error

    parameters = {get_option_name(parameter): parameter for parameter in context.command.params}
    del parameters["config"]
    defaults = {}
    for key, value in settings.items():
        if (parameter := parameters.get(key.lower().replace("_", "-"))) is None:
            raise InputError(f"{path}: {context.info_name} has no option {key!r}. {suggest_name(key, parameters)}")
        defaults[str(parameter.name)] = _to_argument_text(value, parameter, path, key)
    context.default_map = defaults
    context.meta["config_path"] = path
    return path


def _to_argument_text(value: Any, parameter: Any, path: Path, key: str) -> str | list[str]:
    """Convert a TOML value to command-line text, so that it is parsed in the same way."""
    is_repeatable = parameter.multiple or parameter.nargs != 1
    items = value if isinstance(value, list) and is_repeatable else [value]
    if any(isinstance(item, list | dict) for item in items):
        raise InputError(f"{path}: {key!r} takes {'a list of plain values' if is_repeatable else 'one plain value'}.")
    texts = [str(item) for item in items]
    if any("\0" in text for text in texts):
        raise InputError(f"{path}: {key!r} holds a null character. Delete it.")
    if parameter.type_descriptor.is_path:
        # An Optuna storage URL holds a path too, which may be relative.
        texts = [str(path.parent / os.path.expanduser(text.removeprefix("sqlite:///"))) for text in texts]
    return texts if is_repeatable else texts[0]


ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        is_eager=True,
        callback=_load_defaults,
        help="A TOML file of options. The command line overrides it.",
    ),
]
