"""The script that a worker process runs. Its address and key come through the environment."""

import json
import os
import sys
import threading
from multiprocessing.connection import Listener
from pathlib import Path

_SECONDS_TO_BE_CALLED = 60


def main() -> None:
    address, key, packages = json.loads(os.environ.pop("FRACTMORPH_WORKER"))
    # If Slicer ends before it has connected, nothing else would end this process.
    unclaimed = threading.Timer(_SECONDS_TO_BE_CALLED, os._exit, [1])
    unclaimed.daemon = True
    unclaimed.start()
    with Listener(address, authkey=key.encode()) as listener:
        connection = listener.accept()
    unclaimed.cancel()
    # In place of this script's folder. The private packages come first, as macOS needs their older numpy.
    sys.path[:1] = [*packages, str(Path(__file__).resolve().parents[2])]
    from FractMorphRegistrationLib.Process.WorkerLoop import WorkerLoop

    WorkerLoop(connection).serve()


if __name__ == "__main__":
    main()
