"""Users' text in forms that are safe to show."""

import re
import textwrap

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    """Escape characters that could move a terminal's cursor or reorder the text after them."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def truncate_middle(text: str, max_length: int) -> str:
    """Replace the middle of a longer text by an ellipsis. Similar names tend to differ at one end."""
    return text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[-((max_length - 1) // 2) :]}"


def wrap_words(line: str, width: int) -> str:
    """Break `line` only at spaces, so that a name or a path stays whole."""
    return textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False)
