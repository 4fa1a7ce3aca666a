"""Trained models: the catalogue of shipped ones, and their cards. `model` and `window` need torch; this does not."""

from __future__ import annotations

from pathlib import Path

from ..errors import InputError
from .card import ModelCard, Preprocessing, read_card

__all__ = ["ModelCard", "Preprocessing", "find_model", "read_card", "shipped_models"]


def _shipped_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted((Path(__file__).parent / "weights").glob("*.safetensors"))}


def shipped_models() -> dict[str, ModelCard]:
    """The cards of the models that come with FractMorph, by name."""
    return {name: read_card(path) for name, path in _shipped_files().items()}


def find_model(name_or_path: str | Path) -> Path:
    """The file of a shipped model's name, or the given file if it exists."""
    shipped = _shipped_files()
    path = shipped.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise InputError(f"'{name_or_path}' is neither a model file nor a shipped model ({', '.join(shipped)}).")
    return path
