"""`fractmorph models`."""

from __future__ import annotations

from ..models import find_model, read_card, shipped_models


def run(model: str | None) -> None:
    for card in [read_card(find_model(model))] if model else shipped_models().values():
        print(card.name)
        for title, text in card.summary().items():
            print(f"  {title + ':':15}{text}")
