"""JSON that every parser accepts."""

import json
import math
from pathlib import PurePath
from typing import Any


def dump_strict_json(value: Any, indent: int | None = None) -> str:
    """Serialize `value`, with null in place of NaN and infinity."""
    try:
        return json.dumps(value, allow_nan=False, indent=indent, default=_to_builtin)
    except ValueError:  # only a value with a non-finite number pays for a pass in Python
        return json.dumps(_to_json_value(value), allow_nan=False, indent=indent)


def _to_builtin(value: Any) -> Any:
    return str(value) if isinstance(value, PurePath) else value.tolist()


def _to_json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return _to_json_value(_to_builtin(value)) if isinstance(value, PurePath) or hasattr(value, "tolist") else value
