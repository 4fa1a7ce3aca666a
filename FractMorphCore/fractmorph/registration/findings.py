"""The warnings, notes and verdict that follow from the images. Those that follow from scores are `Scores.warnings`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..spatial.grid import stretch_of
from .evidence import Verification
from .plan import MOTIONS, Plan

_LEAST_OVERLAP, _LEAST_ROUGH_OVERLAP, _VERIFIED_IN_DETAIL = 0.3, 0.5, 0.75
_MOST_STRETCH = 1.8
# A model matches the structures that it has learnt, and not all the detail around them.
_MOST_MISALIGNED = {"linear": 0.1, "deformed": 0.1, "supple": 0.1, "learnt": 0.25}
_MOSTLY_VERIFIED = 0.5
_RIVALS_FACTOR, _RIVALS_LEAD = 1.1, 0.03
# Unrelated scans reach these once they are aligned. The freer a deformation is, the more agreement it can make up.
_LEAST_AGREEMENT, _LEAST_BLOCK_AGREEMENT = 0.19, {"linear": 0.1, "deformed": 0.26, "supple": 0.4, "learnt": 0.1}
# A few blocks can agree fairly well by chance.
_FEW_BLOCKS, _UNMISTAKABLE_AGREEMENT, _SUSPECT_VOXEL_RATIO = 20, 0.7, 5
# A fit to pure noise stays well below this. Above it, a noisy frame's own fit is better than none.
_CHANCE_AGREEMENT = 0.06
_MOST_LISTED_FRAMES = 20

UNMATCHED_FRAME_WARNING = (
    "It matches the reference frame no better than noise can, so it has its neighbour's transform."
)


def image_warnings(verification: Verification, linear: np.ndarray, kind: str) -> list[str]:
    """Reasons to doubt a transform that the images alone give. `linear` is its linear part.

    `kind` is 'linear', 'deformed', 'supple' for the freest deformation, or 'learnt' for one learnt from labels.
    """
    found = [fault] if (fault := _mismatch(verification, kind)) else []
    if (worst := stretch_of(linear)) > _MOST_STRETCH:
        found.append(f"The alignment changes lengths by a factor of {worst:.1f}. Check the images' voxel sizes.")
    return found


def _mismatch(verification: Verification, kind: str) -> str | None:
    # Any two bodies have some stretch of skin that fits, so a part that does not match in detail proves little.
    in_detail = verification.verified_share > _VERIFIED_IN_DETAIL
    if verification.overlap < (_LEAST_OVERLAP if in_detail else _LEAST_ROUGH_OVERLAP):
        return (
            f"The registered images overlap by only {verification.overlap:.0%}. Check that they show the same anatomy."
        )
    unmistakable = verification.agreement > _UNMISTAKABLE_AGREEMENT and verification.voxel_ratio < _SUSPECT_VOXEL_RATIO
    if verification.blocks < _FEW_BLOCKS and not unmistakable:
        return (
            "The images share too few voxels with structure to tell a right result. Check their voxel sizes and masks."
        )
    own, rival = verification.pose_agreements or (0, 0)
    if rival > _RIVALS_FACTOR * own + _RIVALS_LEAD:
        return (
            f"Another pose makes the images agree better ({rival:.2f}) than this result's does ({own:.2f}). "
            "Check the start, or let the alignment search for it."
        )
    if verification.misaligned_share > _MOST_MISALIGNED[kind]:
        return (
            f"The images are misaligned in {verification.misaligned_share:.0%} of the places with structure. "
            "Check those places on the map of verification."
        )
    if verification.block_agreement < _LEAST_BLOCK_AGREEMENT[kind] or verification.agreement < _LEAST_AGREEMENT:
        return (
            "The registered images match no better than unrelated ones can. "
            "Check their anatomy and voxel sizes, and try an initial transform or masks."
        )
    return None


def shrinking_warnings(factor: float) -> list[str]:
    """`factor` is what the removal of folds multiplied the whole field by."""
    if factor == 1:
        return []
    return [
        f"The deformation folded too badly to be mended in place, so all of it was cut to {factor:.0%} of its length. "
        "Raise the smoothness."
    ]


def unfit_model_warning(name: str) -> str:
    return (
        f"The model '{name}' does not fit these images: they are not like those that it learnt from. "
        "They were registered without it."
    )


def tracking_warnings(verifications: dict[int, Verification]) -> list[str]:
    """Of the frames of a series, by their numbers."""
    failed = [
        str(number)
        for number, verification in sorted(verifications.items())
        # Frames of one series show the same detail, so most of it must match.
        if _mismatch(verification, "deformed") or verification.verified_share < _MOSTLY_VERIFIED
    ]
    if not failed:
        return []
    return [
        f"These frames do not match the reference frame after tracking: {', '.join(failed)}. "
        "Do not rely on the volumes, the ejection fraction or the strain."
    ]


def frame_warnings(verification: Verification, warnings: list[str]) -> list[str]:
    """Of one frame of a motion correction, given the `warnings` that it would get as a pair."""
    if is_misaligned(verification):
        return [f"It is misaligned in {verification.misaligned_share:.0%} of the places with structure."]
    if is_unrelated(verification):
        return [UNMATCHED_FRAME_WARNING]
    if verification.verified_share < _MOSTLY_VERIFIED:
        return [f"Only {verification.verified_share:.0%} of the places with structure could be verified."]
    return warnings


def is_misaligned(verification: Verification) -> bool:
    """Whether much of a frame surely matches somewhere else."""
    return verification.misaligned_share > _MOST_MISALIGNED["deformed"]


def is_unrelated(verification: Verification) -> bool:
    """Whether a frame's transform rests on nothing that it shares with the other frame."""
    return verification.overlap < _LEAST_OVERLAP or verification.agreement < _CHANCE_AGREEMENT


def correction_warnings(doubtful_frames: Sequence[int], count: int, transform: str) -> list[str]:
    """Of a motion correction of `count` frames, with the kind of transform that was asked for."""
    if not doubtful_frames:
        return []
    remedies = "another reference frame" + ("" if transform == "deformable" else " or a deformable transform")
    return [
        f"The correction of {len(doubtful_frames)} of the {count} frames could not be verified: "
        f"{_numbers(doubtful_frames)}. The table of the motion says why. Check them by eye, or try {remedies}."
    ]


def neighbour_note(frames: Sequence[int]) -> str:
    return (
        "These frames could not be verified against the reference frame, so each was registered to its corrected "
        f"neighbour, and verified against that: {_numbers(frames)}."
    )


def _numbers(frames: Sequence[int]) -> str:
    more = f" and {len(frames) - _MOST_LISTED_FRAMES} more" if len(frames) > _MOST_LISTED_FRAMES else ""
    return ", ".join(map(str, frames[:_MOST_LISTED_FRAMES])) + more


def group_warnings(unverified: int, total: int, members: str) -> list[str]:
    """`members` is 'atlases' or 'scans'."""
    if 2 * unverified < total:
        return []
    return [f"{unverified} of the {total} {members} could not be verified. Check that they all show the same anatomy."]


def doubtful_scan_warning(name: str, fault: str, *, left_out: bool) -> str:
    """Of a scan whose registration to a template has warnings."""
    consequence = ", and was left out of the average" if left_out else ""
    return f"The scan {name} is doubtful{consequence}. {fault}"


def plan_notes(plan: Plan, *, deformable: bool) -> list[str]:
    """What a user who asked for a `deformable` result, or changed a setting, would not expect."""
    notes = []
    if deformable and plan.motion == "unmatched":
        notes.append(f"{MOTIONS[plan.motion]}, so none was added. Set subjects to different to deform.")
    if plan.ignored_settings:
        notes.append(f"These settings had no effect on this result: {', '.join(plan.ignored_settings)}.")
    return notes


def verdict(verification: Verification | None, warnings: Sequence[str]) -> str:
    """One line that starts with 'Doubtful', 'Verified', 'Partly verified' or 'Not checked'."""
    if warnings:
        first, *others = warnings
        more = {0: "", 1: " There is 1 more warning."}.get(len(others), f" There are {len(others)} more warnings.")
        return f"Doubtful: {first[0].lower()}{first[1:]}{more}"
    if verification is None:
        return "Not checked: this result is from before results were verified."
    share = (
        f"{verification.verified_share:.0%} of the places with structure match within {verification.voxel_mm:.2g} mm"
    )
    if verification.verified_share >= _MOSTLY_VERIFIED:
        return f"Verified: {share}."
    return f"Partly verified: nothing speaks against it, but only {share}. Check it by eye."


def dropped_deformation_note(before: float, after: float) -> str:
    return (
        f"The deformation was dropped, because the scans' edges agreed less with it ({after:.2f}) "
        f"than without it ({before:.2f})."
    )


def large_images_note(voxel_mm: float) -> str:
    return f"The images are large, so the deformation was solved on {voxel_mm:.2g} mm voxels."
