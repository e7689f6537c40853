"""Show or clear the cache of compiled kernels.

GRAPHC_CACHE_DIR moves the cache and GRAPHC_CACHE_MB bounds it. Clearing loses
nothing but time: kernels are compiled again when they are needed.
"""

import argparse
import os
from contextlib import suppress
from pathlib import Path

from graphc._cli.console import Report, quantity
from graphc_kernels import cache
from graphc_runtime.settings import cache_folder, whole_number

EXAMPLES = """
graphc cache
graphc cache clear
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["info", "clear"], default="info", help="default: info")


def _entries(folder: Path) -> dict[Path, int]:
    """The size of each kernel. Other files in the folder are not ours to count or remove."""
    sizes = {}
    for name in os.listdir(folder) if folder.exists() else ():
        with suppress(FileNotFoundError):  # Another process may be evicting.
            if name.endswith(cache.SUFFIX) and (folder / name).is_file():
                sizes[folder / name] = (folder / name).stat().st_size
    return sizes


def summary() -> Report:
    sizes = _entries(cache_folder())
    limit = whole_number("GRAPHC_CACHE_MB", cache.DEFAULT_LIMIT_MB) << 20
    return {"folder": str(cache_folder()), "kernels": len(sizes), "bytes": sum(sizes.values()), "limit_bytes": limit}


def execute(args: argparse.Namespace) -> Report:
    if args.action == "info":
        return summary()
    sizes = _entries(cache_folder())
    for path in sizes:
        path.unlink(missing_ok=True)
    return summary() | {"removed_kernels": len(sizes), "removed_bytes": sum(sizes.values())}


def describe(report: Report) -> list[str]:
    if "removed_kernels" in report:
        removed = f"{report['removed_kernels']:,} kernels ({quantity(report['removed_bytes'], 'B')})"
        return [f"Removed {removed} from {report['folder']}"]
    used = f"{report['bytes'] / 2**20:.1f} of {report['limit_bytes'] >> 20} MiB"
    return [f"{report['folder']}: {report['kernels']:,} kernels, {used}"]
