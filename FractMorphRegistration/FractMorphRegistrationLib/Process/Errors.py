"""The extension's own errors."""

from fractmorph.errors import FractMorphError


class PackagesMissing(FractMorphError):
    """The worker lacks a Python package other than torch. `RegistrationLogic.installPackages` mends that."""


class TorchMissing(PackagesMissing):
    """Torch is not installed, too old or broken."""
