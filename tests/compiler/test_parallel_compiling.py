import ctypes
import sys
import time

import pytest

from graphc_kernels import llvm, parallel
from graphc_kernels.target import host_target

MACHINE = host_target().triple, host_target().cpu, host_target().features
TEXTS = [lambda n=n: f"define i64 @number() {{ ret i64 {n} }}" for n in range(parallel.MODULES_PER_PROCESS)]


def assert_each_returns_its_number(codes):
    jit = llvm.Jit()
    loaded = [llvm.LoadedCode(code, ["number"], jit) for code in codes]
    del jit
    assert [ctypes.CFUNCTYPE(ctypes.c_int64)(code.addresses["number"])() for code in loaded] == list(range(len(TEXTS)))


def test_another_process_makes_the_same_code(monkeypatch):
    answers, receive = [], parallel._receive
    monkeypatch.setattr(parallel, "_receive", lambda stream: answers.append(receive(stream)) or answers[-1])

    def last():
        deadline = time.monotonic() + 60
        while len(answers) < 3 and time.monotonic() < deadline:
            time.sleep(0.01)
        return TEXTS[-1]()

    codes = parallel.object_codes([*TEXTS[:-1], last], MACHINE, cores=2)
    assert answers[1:3] == codes[:2] == [llvm.object_code(text(), *MACHINE) for text in TEXTS[:2]]
    assert_each_returns_its_number(codes)


@pytest.mark.parametrize("failure", ["exit(1)", "print('some noise' * 5)", "dies on the job", "no such program"])
def test_a_process_that_fails_costs_only_time(monkeypatch, tmp_path, failure):
    if failure == "no such program":
        monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    elif failure == "dies on the job":
        greeting = f"print('%15d' % {len(llvm.VERSION)}, {llvm.VERSION!r}, sep='\\n', end='', flush=True)"
        monkeypatch.setattr(parallel, "_SERVE", f"{greeting}; input()")
    else:
        monkeypatch.setattr(parallel, "_SERVE", f"import sys; sys.{failure}" if "exit" in failure else failure)
    texts = [*TEXTS[:-1], lambda: time.sleep(0.1) or TEXTS[-1]()]
    assert_each_returns_its_number(parallel.object_codes(texts, MACHINE, cores=2))


def test_invalid_code_is_reported_by_this_process():
    with pytest.raises(RuntimeError, match="parsing error"):
        parallel.object_codes([lambda: "no IR", *TEXTS], MACHINE, cores=2)
