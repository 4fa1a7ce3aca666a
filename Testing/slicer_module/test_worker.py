"""The life of the worker process."""

import multiprocessing
import os
import subprocess
import threading

import numpy as np
import psutil
import pytest

from fractmorph import Cancelled, FractMorphError
from FractMorphRegistrationLib.Job import Job
from FractMorphRegistrationLib.Process import Messages
from FractMorphRegistrationLib.Process.Errors import TorchMissing
from FractMorphRegistrationLib.Process.WorkerClient import WORKER, WorkerClient
from phantoms import phantom

from . import mrml, processes


def underWay(logic, pair):
    job = logic.startRegister(pair.fixed, pair.moving, preset="best", inverse=True)
    while job.fraction == 0:
        assert not job.poll()
    return job


def allEnd(running):
    """An ended orphan stays a zombie wherever nothing reaps it, as in a container."""
    _, alive = psutil.wait_procs(running, timeout=0)
    for _ in range(100):
        _, alive = psutil.wait_procs([p for p in alive if p.status() != psutil.STATUS_ZOMBIE], timeout=0.1)
    return not alive


def test_messages_keep_types_values_and_layout():
    image, _ = phantom()
    message = {"image": image, "list": [(1, "array", None), np.arange(600_000)[::-2], np.zeros((0, 3)), np.float32(2)]}
    near, far = multiprocessing.Pipe()
    threading.Thread(target=Messages.atOnce, args=[Messages.sending(near, message)]).start()
    received = Messages.atOnce(Messages.receiving(far))
    assert type(received["image"]) is type(image)
    assert received["image"].grid.matches(image.grid)
    assert np.array_equal(received["image"].array, image.array)
    np.testing.assert_equal(received["list"], message["list"])


def test_jobs_take_turns_on_one_warm_process(logic, pair):
    waiting = logic.startWorker()
    waiting.poll()
    logic.register(pair.fixed, pair.moving, transform="rigid")
    process = WORKER.process
    waiting.wait()
    type(logic)().register(pair.fixed, pair.moving, transform="rigid")
    assert WORKER.process is process


def test_a_cancelled_job_adds_nothing_and_does_not_answer_the_next(logic, pair):
    before, job = mrml.nodeIDs(), underWay(logic, pair)
    job.cancel()
    with pytest.raises(Cancelled):
        job.result()
    assert mrml.nodeIDs() == before
    assert logic.register(pair.fixed, pair.moving, transform="rigid").IsA("vtkMRMLLinearTransformNode")


def test_a_tick_or_a_cancel_that_comes_while_the_result_is_added_changes_nothing():
    def work():
        yield "Working", 0.5
        job.cancel()
        return job.poll()

    job = Job(work())
    assert job.wait() is False


def test_a_fault_while_adding_the_nodes_removes_them_again(logic, pair, monkeypatch):
    before = mrml.nodeIDs()
    monkeypatch.setattr("FractMorphRegistrationLib.Registration.relate", lambda *nodes, **roles: bytearray(2**60))
    with pytest.raises(MemoryError):
        logic.register(pair.fixed, pair.moving, transform="rigid")
    assert mrml.nodeIDs() == before


def test_a_killed_worker_is_reported_then_replaced_and_closing_the_scene_ends_it(
    logic, pair, scene, tmp_path, monkeypatch
):
    WORKER.stop()
    monkeypatch.setenv("PATH", processes.launcherPath(tmp_path))
    job = underWay(logic, pair)
    psutil.Process(WORKER.process.pid).children()[0].kill()
    with pytest.raises(FractMorphError, match="worker process stopped: it may have run out of memory"):
        job.wait()
    job = underWay(logic, pair)
    launcher = psutil.Process(WORKER.process.pid)
    (python,) = launcher.children()
    scene.Clear()
    assert job.done
    assert allEnd([launcher, python])


def test_slicer_being_killed_mid_run_leaves_no_process_and_no_file(tmp_path):
    script = """
from FractMorphRegistrationLib.Logic import RegistrationLogic
from FractMorphRegistrationLib.Phantom import addPhantom
slicer.modules.cacheFolder.cleanup()
nodes = addPhantom()
job = RegistrationLogic().startRegister(nodes["fixed"], nodes["moving"], preset="best")
while not (job.poll() or job.fraction):
    pass
print(job.done, flush=True)
input()
"""
    (temporary := tmp_path / "temporary").mkdir()
    environment = os.environ | {"PATH": processes.launcherPath(tmp_path), "TMPDIR": str(temporary)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(processes.withScene(script), env=environment, **pipes) as application:
        assert application.stdout.readline().strip() == b"False"
        running = psutil.Process(application.pid).children(recursive=True)
        application.kill()
    assert len(running) == 2
    assert allEnd(running)
    assert not [path for path in temporary.rglob("*") if path.is_file()]


def test_broken_torch_is_named_with_its_fault(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise OSError('DLL load failed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    worker = WorkerClient()
    with pytest.raises(TorchMissing, match=r"does not work \(DLL load failed\)"):
        Messages.atOnce(worker.call("prepare"))
    worker.stop()


def test_cancel_ends_a_worker_that_does_not_listen(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("import threading; threading.Event().wait()")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PATH", processes.launcherPath(tmp_path))
    worker = WorkerClient()
    steps = worker.call("prepare")
    next(stage for stage, _ in steps if stage == "Loading PyTorch")
    (python,) = psutil.Process(worker.process.pid).children()
    steps.close()
    assert allEnd([python])
