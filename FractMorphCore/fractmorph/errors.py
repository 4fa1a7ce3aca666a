"""The errors that FractMorph raises on purpose. Their messages are meant to be shown to users as they are."""

NOT_ENOUGH_MEMORY = "There is not enough memory. Close other programs, or crop the images."
"""What users are told of a `MemoryError`."""


class FractMorphError(Exception):
    """The base of every error that FractMorph raises on purpose. Its message can be shown to a user as it is."""


class InputError(FractMorphError, ValueError):
    """A file, image or setting cannot be used. The message names it, the fault and the remedy."""


class Cancelled(FractMorphError):
    """The caller's `cancel` function returned true."""


class WriteError(FractMorphError, OSError):
    """A file or folder cannot be written. The message names it, the fault and the remedy."""


class FileInUse(WriteError, PermissionError):
    """A file cannot be replaced. On Windows that happens while a spreadsheet or a viewer has it open."""
