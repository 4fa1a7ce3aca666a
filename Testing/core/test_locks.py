"""The Windows side of the locks, run here on a stand-in for its C library."""

import errno
import os
import runpy
import sys
from types import SimpleNamespace

import pytest

from fractmorph import locks


def test_on_windows_a_lock_waits_out_a_removal_and_is_freed_before_its_file_closes(tmp_path, monkeypatch):
    held, denials, really_open = set(), [errno.EACCES] * 2, os.open

    def locking(descriptor, mode, _):
        file = os.fstat(descriptor).st_ino
        if mode == "unlock":
            held.remove(file)
        elif file in held:
            raise PermissionError(errno.EACCES, "Permission denied")
        else:
            held.add(file)

    def denying_open(*arguments):
        if denials:
            raise PermissionError(denials.pop(), "Access is denied")
        return really_open(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setitem(sys.modules, "msvcrt", SimpleNamespace(locking=locking, LK_NBLCK="lock", LK_UNLCK="unlock"))
        windows = SimpleNamespace(**runpy.run_path(locks.__file__))
    monkeypatch.setattr(os, "open", denying_open)
    with windows.locked(tmp_path / "lock", wait=False) as protected:
        assert protected
        with pytest.raises(windows.Busy), windows.locked(tmp_path / "lock", wait=False):
            pass
    assert not held
    assert not (tmp_path / "lock").exists()
