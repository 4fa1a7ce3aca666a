"""What every architecture offers to training and to the pipeline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn


@dataclass(frozen=True)
class Prediction:
    """Everything that a network says about a batch of pairs."""

    displacements: list[Tensor]
    """(B, 3, ...) from coarse to fine, each in voxels of its own division of the input's box. The last is full size."""

    label_logits: Tensor | None = None
    """(2B, labels + 1, D, H, W), the fixed images first; background is channel 0. Only if trained with labels."""

    @property
    def solved(self) -> Tensor:
        """The final displacement at the size at which the network worked it out, before any enlarging."""
        return self.displacements[-2 if len(self.displacements) > 1 else -1]


class RegistrationNetwork(nn.Module):
    switches: ClassVar[tuple[str, ...]] = ()
    """The keywords that leave a part out when they are false."""

    compact: ClassVar[bool] = False
    """Whether it takes the keywords `thick_slices` and `labels`."""

    any_depth: ClassVar[bool] = False
    """Whether it is to see a stack of thick slices as it is, not padded to the depth that it was built for."""

    size_multiple: ClassVar[int] = 16
    """Sizes that are multiples of this waste nothing."""

    def predict(self, fixed: Tensor, moving: Tensor) -> Prediction:
        raise NotImplementedError

    def convolutional_part(self) -> list[nn.Module]:
        """The layers that are not the transformer's. They stand a higher learning rate."""
        return [self]

    def initialise_for_quick_learning(self, *, thick_slices: bool) -> None:
        """Change the first weights so that the images reach the convolutional part intact, if they do not already."""

    def forward(self, fixed: Tensor, moving: Tensor) -> Tensor:
        return self.predict(fixed, moving).displacements[-1]
