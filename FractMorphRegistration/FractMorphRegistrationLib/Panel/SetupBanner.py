"""Says what the worker lacks, and installs it once the user agrees."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from typing import Any

import slicer

from ..Logic import RegistrationLogic
from ..Process.Errors import PackagesMissing, TorchMissing
from ..Process.Packages import TORCH_IS_PRIVATE, TORCH_VERSIONS, privateFolder
from .ProgressSection import ProgressSection


class SetupBanner:
    def __init__(self, panel: Any, ui: Any, logic: RegistrationLogic, progress: ProgressSection) -> None:
        self._panel, self._ui, self._logic, self._progress = panel, ui, logic, progress
        self._needsTorch = False
        ui.setupBanner.visible = False
        ui.installButton.connect("clicked()", self._install)
        progress.onMissing = self._show
        progress.listeners.append(lambda: ui.installButton.setEnabled(not progress.busy))

    def check(self) -> None:
        """Also warms the worker up, while the user is still choosing volumes."""
        self._progress.run(self._logic.startWorker, lambda _: self._ui.setupBanner.hide(), quietly=True)

    def _show(self, error: PackagesMissing) -> None:
        self._needsTorch = isinstance(error, TorchMissing) and not TORCH_IS_PRIVATE
        self._ui.setupLabel.text = str(error)
        self._ui.setupBanner.visible = True
        # A process that has failed to import a package will not find it once it is installed.
        self._logic.stopWorker()

    def _install(self) -> None:
        if self._needsTorch and not self._installTorch():
            return
        question = (
            f"FractMorph will download the Python packages that it lacks into {privateFolder()}. "
            "Slicer's own packages are left alone."
        )
        if slicer.util.confirmOkCancelDisplay(question):
            self._progress.run(self._logic.startInstallPackages, lambda _: self.check())
        else:
            self.check()

    def _installTorch(self) -> bool:
        try:
            import PyTorchUtils
        except ImportError:
            question = (
                "PyTorch comes through Slicer's PyTorch extension. Open the Extensions Manager, "
                "install 'PyTorch', restart Slicer and press Install here again."
            )
            if slicer.util.confirmOkCancelDisplay(question):
                slicer.app.openExtensionsManagerDialog()
            return False
        broken = any(metadata.distributions(name="torch"))
        question = "The PyTorch extension will download PyTorch, which takes some minutes and up to several GB."
        if not slicer.util.confirmOkCancelDisplay(question + " It replaces the one that does not work." * broken):
            return False
        self._logic.stopWorker()
        with self._panelDisabled(), slicer.util.tryWithErrorDisplay("PyTorch could not be installed.", waitCursor=True):
            torchLogic = PyTorchUtils.PyTorchUtilsLogic()
            if broken:
                torchLogic.uninstallTorch()
            torchLogic.installTorch(askConfirmation=False, torchVersionRequirement=TORCH_VERSIONS)
        return True

    @contextmanager
    def _panelDisabled(self) -> Iterator[None]:
        """Slicer goes on handling clicks while pip runs, so Install and Register could be pressed meanwhile."""
        self._panel.enabled = False
        self._progress.say("Installing PyTorch. The Python console shows the progress.")
        try:
            yield
        finally:
            self._panel.enabled = True
            self._progress.say("")
