"""Other processes can use graphc, whatever this one's threads were doing when they started."""

from processes import run_script


def test_a_fork_while_another_thread_imports_compiles_or_runs(tmp_path):
    script = """
    import gc
    from concurrent.futures import ThreadPoolExecutor

    def net():
        return mx.sym.softmax(mx.sym.dot(mx.sym.var("a"), mx.sym.var("b")))

    a, b = random(64, 50), random(50, 40, seed=1)
    scores = np.exp(a.astype(float) @ b)
    run, interval = mx.compile(mx.Model(net(), {"b": b}), {"a": ("N", 50)}), sys.getswitchinterval()

    def use():
        assert_close(run(a)[0], scores / scores.sum(1, keepdims=True))
        assert_close(mx.nd.relu(mx.nd.array(np.tile(a, 100))).asnumpy(), np.tile(a, 100).clip(0))

    def use_in_child():
        assert gc.isenabled() and sys.getswitchinterval() == interval
        use()

    def stopping(frame, event, _):
        "Holds the other thread in each of these places until the fork, or until that is seen to wait."
        name = os.path.basename(frame.f_code.co_filename), frame.f_code.co_name
        if event == "call" and name in places:
            places.remove(name)
            arrived.release()
            forked.acquire(timeout=0.2)

    places = {("build.py", "<module>"), ("build.py", "build_program"), ("ffi.py", "__call__")}
    places |= {("weakref.py", "__setitem__"), ("instance.py", "walk"), ("_plans.py", "compiled")}
    arrived, forked, children = threading.Semaphore(0), threading.Semaphore(0), []
    with ThreadPoolExecutor(1, initializer=sys.settrace, initargs=[stopping]) as pool:
        count, work = len(places), pool.submit(use)
        for _ in range(count):
            assert arrived.acquire(timeout=100), places
            children.append(in_child(use_in_child))
            forked.release()
        work.result()
    print([wait() for wait in children])
    """
    assert run_script(script, tmp_path, GRAPHC_NUM_THREADS=2) == f"{[0] * 6}\n"


def test_a_spawned_process_takes_a_model_and_arrays_that_are_in_use(tmp_path):
    script = """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    def classify(model, x):
        return mx.nd.array(mx.compile(model, {"data": x.shape})(x)[0])

    if __name__ == "__main__":
        model, x = classifier(), mx.nd.array(random(2, 3, 4, 4))
        classify(model, x)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            assert_close(pool.submit(classify, model, x).result().asnumpy(), classified(model, x.asnumpy()))
    """
    run_script(script, tmp_path)
