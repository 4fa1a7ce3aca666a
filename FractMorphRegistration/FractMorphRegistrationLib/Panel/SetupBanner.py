"""Says what the worker lacks, and installs it once the user agrees."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata

import slicer

from ..Process.Errors import PackagesMissing, TorchMissing
from ..Process.Packages import TORCH_IS_PRIVATE, privateFolder, torchVersionsToInstall
from .Section import Section


class SetupBanner(Section):
    def setup(self) -> None:
        self._needsTorch = False
        self.ui.setupBanner.visible = False
        self.ui.installButton.connect("clicked()", self._install)
        self.progress.onMissing = self._show

    def update(self) -> None:
        self.enableWhenIdle(self.ui.installButton)

    def check(self) -> None:
        """Also warms the worker up, while the user is still choosing volumes."""
        self.progress.run(self.logic.startWorker, lambda _: self.ui.setupBanner.hide(), quietly=True)

    def _show(self, error: PackagesMissing) -> None:
        self._needsTorch = isinstance(error, TorchMissing) and not TORCH_IS_PRIVATE
        self.ui.setupLabel.text = str(error)
        self.ui.setupBanner.visible = True
        # A process that has failed to import a package will not find it once it is installed.
        self.logic.stopWorker()

    def _install(self) -> None:
        if self._needsTorch and not self._installTorch():
            return
        question = (
            f"FractMorph will download the Python packages that it lacks into {privateFolder()}. "
            "Slicer's own packages are left alone."
        )
        if slicer.util.confirmOkCancelDisplay(question):
            self.progress.run(self.logic.startInstallPackages, lambda _: self.check())
        else:
            self.check()

    def _installTorch(self) -> bool:
        """Whether it was installed."""
        try:
            import PyTorchUtils
        except ImportError:
            _offerExtensionsManager()
            return False
        question = "The PyTorch extension will download PyTorch, which takes some minutes and up to several GB."
        hasBrokenTorch = any(metadata.distributions(name="torch"))
        if hasBrokenTorch:
            question += " It replaces the one that does not work."
        if not slicer.util.confirmOkCancelDisplay(question):
            return False
        self.logic.stopWorker()
        with self._panelDisabled(), slicer.util.tryWithErrorDisplay("PyTorch could not be installed.", waitCursor=True):
            torchLogic = PyTorchUtils.PyTorchUtilsLogic()
            if hasBrokenTorch:
                torchLogic.uninstallTorch()
            torchLogic.installTorch(askConfirmation=False, torchVersionRequirement=torchVersionsToInstall())
        return True

    @contextmanager
    def _panelDisabled(self) -> Iterator[None]:
        """Slicer goes on handling clicks while pip runs, so Install and Register could be pressed meanwhile."""
        panel = self.ui.setupBanner.parent()
        panel.enabled = False
        self.progress.say("Installing PyTorch. The Python console shows the progress.")
        try:
            yield
        finally:
            panel.enabled = True
            self.progress.say("")


def _offerExtensionsManager() -> None:
    question = (
        "PyTorch comes through Slicer's PyTorch extension. Open the Extensions Manager, "
        "install 'PyTorch', restart Slicer and press Install here again."
    )
    if slicer.util.confirmOkCancelDisplay(question):
        slicer.app.openExtensionsManagerDialog()
