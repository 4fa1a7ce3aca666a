"""The thread that writes a result's files while the next ones are worked out."""

import errno
import os

import pytest

from fractmorph.threads import in_background


def test_nothing_more_is_written_once_the_disk_is_full():
    written = []

    def write(name):
        if name == "second":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        written.append(name)

    def save():
        with in_background() as start:
            for name in ("first", "second", "third", "fourth"):
                start(write, name)

    with pytest.raises(OSError, match="space"):
        save()
    assert written == ["first"]
