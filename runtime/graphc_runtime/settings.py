"""Reading switches from the environment."""

import os
import sys
from pathlib import Path


def whole_number(name: str, default: int) -> int:
    """The positive number in the environment variable `name`."""
    text = os.environ.get(name, "").strip()
    if text and not (text.isascii() and text.isdigit() and int(text) > 0):
        raise ValueError(f"{name} is {text!r}; set it to a positive whole number, or unset it")
    return int(text) if text else default


def is_on(name: str) -> bool:
    """Whether the environment variable `name` is 1."""
    text = os.environ.get(name, "").strip()
    if text not in ("", "0", "1"):
        raise ValueError(f"{name} is {text!r}; set it to 1 or 0, or unset it")
    return text == "1"


def cache_folder() -> Path:
    if chosen := os.environ.get("GRAPHC_CACHE_DIR"):
        return Path(chosen)
    usual = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(usual), "graphc")
