"""`python -m graphc` is the `graphc` command."""

import sys

from graphc._cli import main

__all__: list[str] = []

if __name__ == "__main__":
    sys.exit(main())
