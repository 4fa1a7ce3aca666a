"""What the panel's sections have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..Job import Job
from .Form import Form
from .ProgressSection import ProgressSection


class Section:
    """The widgets of one task. `logic` is a `RegistrationLogic` that also has Slicer's `getParameterNode`."""

    def __init__(self, ui: Any, logic: Any, form: Form, progress: ProgressSection) -> None:
        self.ui = ui
        self.logic = logic
        self.form = form
        self.progress = progress
        self.setup()
        form.listeners.append(self.update)
        progress.listeners.append(self.update)

    def setup(self) -> None:
        """Connect the widgets."""
        raise NotImplementedError

    def update(self) -> None:
        """Bring the widgets up to date, after a choice has changed or a job has started or ended."""
        raise NotImplementedError

    def addSelectors(self, *names: str) -> None:
        for name in names:
            self.form.addSelector(name, getattr(self.ui, f"{name}Selector"))

    def runOnClick(self, button: Any, start: Callable[[], Job], onResult: Callable[[Any], None]) -> None:
        button.connect("clicked()", lambda: self.progress.run(start, onResult))

    def enableWhenIdle(self, button: Any, *needs: Any) -> None:
        """A button that starts a job waits for all that the job needs, and for the job that is under way."""
        button.enabled = all(needs) and not self.progress.busy
