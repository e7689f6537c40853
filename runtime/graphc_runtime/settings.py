"""Reading switches from the environment."""

import os


def whole_number(name: str, default: int) -> int:
    """The positive number in the environment variable `name`."""
    text = os.environ.get(name, "").strip()
    if text and not (text.isascii() and text.isdigit() and int(text) > 0):
        raise ValueError(f"{name} is {text!r}; set it to a positive whole number, or unset it")
    return int(text) if text else default
