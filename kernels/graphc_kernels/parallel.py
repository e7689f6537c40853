"""Compiling many modules on several cores. llvmlite has one lock, so that takes other processes.

They are only ever a shortcut: this process compiles whatever one of them fails to.
"""

from __future__ import annotations

import json
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO

from graphc_kernels import llvm

MODULES_PER_PROCESS = 8  # Starting one takes as long as compiling three.
MOST_PROCESSES = 4  # More would wait for this one to write their IR.

_SERVE = "import sys; sys.path[:] = sys.argv[1:]; from graphc_kernels.parallel import serve; serve()"

Machine = tuple[str, str, str]
"""The triple, the CPU and its features."""


def object_codes(texts: Sequence[Callable[[], str]], machine: Machine, cores: int) -> list[bytes]:
    """The code of each module, whose IR this thread writes while the earlier ones are being compiled."""
    count = min(cores - 1, len(texts) // MODULES_PER_PROCESS, MOST_PROCESSES) if _can_start_python() else 0
    waiting: SimpleQueue[tuple[int, str] | None] = SimpleQueue()
    codes: dict[int, bytes] = {}
    clients = [threading.Thread(target=_delegate, args=(waiting, codes, machine), daemon=True) for _ in range(count)]
    started = []
    try:
        with suppress(RuntimeError):  # No thread may start.
            for client in clients:
                client.start()
                started.append(client)
        for position, text in enumerate(texts):
            waiting.put((position, text()))
        for position, written in _emptying(waiting):
            codes[position] = llvm.object_code(written, *machine)
    finally:
        list(_emptying(waiting))  # After Ctrl-C, the others have no more to do.
        for _ in clients:
            waiting.put(None)
    for client in started:
        client.join()
    return [codes.get(position) or llvm.object_code(text(), *machine) for position, text in enumerate(texts)]


def _emptying(waiting: SimpleQueue[tuple[int, str] | None]) -> Iterator[tuple[int, str]]:
    with suppress(Empty):
        yield from iter(waiting.get_nowait, None)


def _can_start_python() -> bool:
    """Where Python is embedded, `sys.executable` may be the application."""
    return Path(sys.executable or "").name.lower().startswith("python") and not hasattr(sys, "frozen")


def _delegate(waiting: SimpleQueue[tuple[int, str] | None], codes: dict[int, bytes], machine: Machine) -> None:
    folders = [str(Path(__file__).parents[1]), *(folder for folder in map(str, sys.path) if folder)]
    command, pipe = [sys.executable, "-I", "-S", "-c", _SERVE, *folders], subprocess.PIPE
    with (
        suppress(OSError, EOFError),
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process,
    ):
        assert process.stdin and process.stdout
        try:
            if _receive(process.stdout) == llvm.VERSION.encode():
                for position, text in iter(waiting.get, None):
                    _send(process.stdin, json.dumps([text, *machine]).encode())
                    codes[position] = _receive(process.stdout)
        finally:
            process.kill()  # A fork may have kept its input open.


def serve() -> None:
    """Compile what comes in, until the input ends."""
    _send(sys.stdout.buffer, llvm.VERSION.encode())
    with suppress(EOFError):
        while True:
            _send(sys.stdout.buffer, llvm.object_code(*json.loads(_receive(sys.stdin.buffer))))


def _send(stream: IO[bytes], message: bytes) -> None:
    stream.write(b"%15d\n" % len(message) + message)
    stream.flush()


def _receive(stream: IO[bytes]) -> bytes:
    size = stream.read(16).strip()
    if not size.isdigit() or len(message := stream.read(int(size))) != int(size):
        raise EOFError
    return message
