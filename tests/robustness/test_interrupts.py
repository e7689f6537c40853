"""Ctrl-C takes effect soon, and leaves everything usable."""

import pytest

from processes import run_script

PRESSING = """
    def interrupted(function, after):
        "Whether Ctrl-C cut it short. The time is CPU time, so that a busy machine changes nothing."
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        try:
            try:
                signal.setitimer(signal.ITIMER_PROF, after, 2)  # Python drops a press that lands in a finalizer.
                function()
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except KeyboardInterrupt as error:
            tracebacks.append(error)  # As a notebook keeps them.
            return True
        return False

    tracebacks = []
"""


def test_a_native_loop_that_would_take_hours(tmp_path):
    script = """
    def counting(limit):
        return mx.sym.contrib.while_loop(lambda n: n < limit, lambda n: ([], [n + 1]), [mx.sym.var("n")], 10**13)[1][0]

    run = mx.compile(mx.Model(counting(mx.sym.var("limit"))), {"n": (1,), "limit": (1,)}, dtypes={"n": "float64"})
    assert interrupted(lambda: run(n=[0], limit=[1e13]), 0.05)
    print(run(n=[0], limit=[1e7])[0])  # Long enough to pause and walk on.
    """
    assert run_script(PRESSING + script, tmp_path) == "[10000000.]\n"


@pytest.mark.parametrize("step", [0.1, pytest.param(0.01, marks=pytest.mark.slow("compiles again and again"))])
def test_compiling_and_training_at_any_moment(tmp_path, step):
    script = f"""
    import gc, itertools
    from concurrent.futures import ThreadPoolExecutor
    from graphc_kernels import parallel

    parallel.MODULES_PER_PROCESS = 2
    x = random(40, 6)
    labels, interval = x[:, 0] > 0, sys.getswitchinterval()
    scores = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2)
    module = mx.mod.Module(mx.sym.SoftmaxOutput(scores, name="softmax"))

    def fit(epochs):
        module.fit(mx.io.NDArrayIter(x, labels, 8), num_epoch=epochs, optimizer_params={{"learning_rate": 0.5}})

    for turn in range(1, round(0.4 / {step})):
        assert interrupted(lambda: fit(10**9), turn * {step})
        assert gc.isenabled() and sys.getswitchinterval() == interval
    with ThreadPoolExecutor(1) as pool:  # No lock is left with this thread.
        pool.submit(fit, 20).result()
    assert module.score(mx.io.NDArrayIter(x, labels, 8), "accuracy")[0][1] > 0.9
    for thread in set(threading.enumerate()) - {{threading.current_thread()}}:
        thread.join()
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        print("no process is left")
    """
    output = run_script(PRESSING + script, tmp_path, GRAPHC_CACHE_DIR=tmp_path, GRAPHC_NUM_THREADS=2)
    assert output == "no process is left\n"
