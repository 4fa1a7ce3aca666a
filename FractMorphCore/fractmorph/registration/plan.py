"""Every decision about a pair, made from its assessment and the settings. The stages only carry the plan out.

docs/method.md gives the reasons for each rule.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ..settings import Settings
from ..spatial import Grid
from .deformable.schedule import Level, Refinement, Search, after_search, schedule
from .evidence import Assessment
from .spacings import shared_spacing

MOTIONS = {
    "unmatched": "The scans share no detail that could guide a deformation",
    "still": "The scans show little or no motion beyond their alignment",
    "small": "The scans differ by a slight deformation",
    "local": "Most of the anatomy is in place, and a part of it has moved far",
    "large": "The scans share their detail, and much of it has moved",
    "unlike": "The scans share their outlines but little detail, as two people's do",
}
"""The kinds of motion that a plan tells apart."""

# Contrasts agree above this polarity. The second is for scans with few sure blocks, whose polarity is less certain.
_SAME_POLARITY, _ROUGHLY_SAME_POLARITY = 0.975, 0.95
# Either of these supports a deformation, and so do parts of both: sure blocks, and a relative gain in agreement.
_SUPPORTING_SURE_SHARE, _SUPPORTING_GAIN = 0.12, 0.35
_SUPPORTING_MATCH = 0.7
# Of the typical block: in place to within what matching can measure, and within the reach of the solver's fine levels.
_STILL_VOXELS, _NEAR_VOXELS = 0.2, 0.6
# Blocks gain by chance about as much as they mismatch, up to a limit. Beyond that, motion is slight or far.
_MOST_CHANCE_GAIN, _SLIGHT_GAIN, _FAR_GAIN = 0.35, 0.08, 0.3
# After the coarse search: above the first, scans share their detail; below the second, they share only outlines.
_SHARED_DETAIL_AGREEMENT, _FINE_DETAIL_AGREEMENT = 0.47, 0.38
_SHARED_SURE_SHARE = 0.17
# A rigid fit that moves the scan by less than this has not found a change of pose.
_STAYED_VOXELS = 0.5
# A window that matches as well as the typical block keeps this share of its weight, unless that takes too high a power.
_TYPICAL_WEIGHT, _MOST_ROBUSTNESS = 0.4, 8
_STIFFEST, _STIFFER_ACROSS_CONTRASTS = 2, 2
_ACROSS_SLICES_WIDTH = 2.5
# On fewer voxels the search is coarser than the solver's own coarsest level, and does harm.
_FEWEST_SEARCH_VOXELS = 16_000
_REACH_PER_OFFSET = 1.7
# The search's time and memory grow with the number of shifts that it tries.
_MOST_SHIFTS = 2000
_FINE_SEARCH, _COARSE_SEARCH = Search(160_000, 7), Search(30_000, 4)
# The share of the rigid alignment's mismatch that an affine one must remove to be worth its stretching.
_AFFINE_GAINS = {"unmatched": math.inf, "still": 0.1, "small": 0.03, "local": 0.1, "large": 0.25, "unlike": -math.inf}


@dataclass(frozen=True)
class Plan:
    motion: str
    """One of `MOTIONS`."""
    same_contrast: bool
    linear: str
    """'rigid', 'affine', 'half-affine' for their mean, or 'start' for the headers' or the initial transform's pose."""
    search: Search | None = None
    refinement: Refinement | None = None
    ignored_settings: tuple[str, ...] = ()
    """Those that were changed from their defaults, and had no effect."""


def make_plan(assessment: Assessment, settings: Settings, fixed: Grid, moving: Grid) -> Plan:
    same_contrast = _seems_same_contrast(assessment) if settings.contrast == "auto" else settings.contrast == "same"
    motion = _motion(assessment, settings, same_contrast)
    if motion == "unmatched" and settings.contrast == "auto":
        # Outlines are bright on the same side in most modalities, so they alone do not show that contrasts agree.
        same_contrast = False
    plan = Plan(motion, same_contrast, _linear(assessment, settings, motion))
    if settings.transform != "deformable" or not settings.refine or motion == "unmatched":
        return plan
    plan = replace(plan, search=_search(assessment, motion, fixed, moving))
    levels = _levels(assessment, settings, plan, fixed, moving)
    return replace(plan, refinement=_refinement(assessment, settings, plan, levels))


def _seems_same_contrast(assessment: Assessment) -> bool:
    is_certain = assessment.sure_share > _SHARED_SURE_SHARE
    return assessment.polarity > (_SAME_POLARITY if is_certain else _ROUGHLY_SAME_POLARITY)


def _motion(assessment: Assessment, settings: Settings, same_contrast: bool) -> str:
    gain = assessment.deformed_agreement / max(assessment.rigid_agreement, 0.01) - 1
    support = assessment.sure_share / _SUPPORTING_SURE_SHARE + gain / _SUPPORTING_GAIN
    # Smooth scans have no sharp matches, however well they agree.
    support += assessment.typical_match > _SUPPORTING_MATCH
    local_gain = assessment.largest_gain - min(1 - assessment.typical_match, _MOST_CHANCE_GAIN)
    offset = assessment.typical_offset_voxels
    if settings.steers:
        # They may ask for motion that the images do not show, so the field must be free to follow.
        return "local" if offset < _NEAR_VOXELS else "unlike"
    if settings.subjects == "different":
        return "small" if support >= 1 and offset < _NEAR_VOXELS else "unlike"
    if support < 1:
        return "unmatched"
    if offset >= _NEAR_VOXELS:
        shared = assessment.deformed_agreement > _SHARED_DETAIL_AGREEMENT
        # One anatomy agrees less in two contrasts, so there its sure blocks speak for it too.
        shared |= not same_contrast and assessment.sure_share > _SHARED_SURE_SHARE
        return "large" if shared or settings.subjects == "same" else "unlike"
    # Across contrasts a few blocks always find better matches elsewhere, so they do not show that a part has moved.
    if local_gain > _FAR_GAIN and same_contrast:
        return "local"
    return "still" if local_gain < _SLIGHT_GAIN and offset < _STILL_VOXELS else "small"


def _linear(assessment: Assessment, settings: Settings, motion: str) -> str:
    if not settings.align:
        return "start"
    if settings.transform != "deformable":
        return settings.transform
    if not (settings.refine or settings.model):
        return "affine"
    if motion == "local" and assessment.rigid_shift_voxels < _STAYED_VOXELS:
        # These are frames of one series, whose rigid fit has only chased the part that moved.
        return "start"
    if settings.model and motion != "local":
        # A model follows some stretch better by itself than it undoes an affine fit that has stretched too far.
        return "half-affine"
    removed = (assessment.affine_agreement - assessment.rigid_agreement) / (1.001 - assessment.rigid_agreement)
    return "affine" if removed > _AFFINE_GAINS[motion] else "rigid"


def _search(assessment: Assessment, motion: str, fixed: Grid, moving: Grid) -> Search | None:
    # It works on voxels that are nearly twice the scans' own, at the least.
    most_voxels = min(fixed.voxel_count, moving.voxel_count) // 6
    if motion not in ("large", "unlike") or most_voxels < _FEWEST_SEARCH_VOXELS:
        return None
    if motion == "unlike":
        return replace(_COARSE_SEARCH, voxels=min(_COARSE_SEARCH.voxels, most_voxels))
    # Shared detail is worth a fine search, which can tell organs that slide from their walls. It reaches only as far
    # as the blocks suggest, since each further shift is a chance of a false match.
    voxels = min(_FINE_SEARCH.voxels, most_voxels)
    far_voxels = assessment.far_offset_voxels * assessment.voxel_mm / shared_spacing(fixed, moving, voxels)
    search = Search(voxels, min(max(round(_REACH_PER_OFFSET * far_voxels), 2), _FINE_SEARCH.reach_voxels))
    while _shift_count(search, fixed, moving) > _MOST_SHIFTS:
        # Coarser voxels reach as far with fewer shifts.
        reach = search.reach_voxels - 1
        search = Search(round(search.voxels * (reach / search.reach_voxels) ** 3), reach)
    return search


def _shift_count(search: Search, fixed: Grid, moving: Grid) -> int:
    """Thick slices take fewer shifts to cross than the search's own voxels do."""
    voxel_mm = shared_spacing(fixed, moving, search.voxels)
    return math.prod(2 * round(search.reach_voxels * min(voxel_mm / mm, 1)) + 1 for mm in fixed.spacing_mm.tolist())


def _levels(assessment: Assessment, settings: Settings, plan: Plan, fixed: Grid, moving: Grid) -> tuple[Level, ...]:
    levels, search = schedule(fixed, moving, settings.preset, brief=plan.motion != "large"), plan.search
    if search:
        levels = after_search(levels, fixed)
    if plan.motion in ("still", "small") or (plan.motion == "large" and search):
        # Coarse levels would only undo the close start, and mistake a change of brightness for motion.
        start_mm = shared_spacing(fixed, moving, search.voxels) if search else assessment.voxel_mm
        return (*levels[:2], *(level for level in levels[2:] if level.voxel_mm < 1.3 * start_mm))
    if _shares_only_outlines(assessment, settings):
        # Levels much finer than the voxels at which the scans hardly agree would only fit what they do not share.
        return (*(level for level in levels[:-1] if level.voxel_mm > 0.4 * assessment.voxel_mm), levels[-1])
    if plan.motion == "local" and not settings.steers:
        # Coarse levels drag the anatomy that is in place along with the part that has moved, so they are kept short.
        coarse = (replace(level, iterations=level.iterations // 2) for level in levels[2:])
        # The finest level is the slowest, and has little to add where nothing has moved.
        return (replace(levels[0], only_where_moved=settings.preset != "best"), levels[1], *coarse)
    return tuple(levels)


def _shares_only_outlines(assessment: Assessment, settings: Settings) -> bool:
    return assessment.deformed_agreement < _FINE_DETAIL_AGREEMENT and not settings.steers


def _refinement(assessment: Assessment, settings: Settings, plan: Plan, levels: tuple[Level, ...]) -> Refinement:
    correlation = "ncc" if plan.same_contrast else "ncc-squared"
    measure = correlation if settings.measure in ("auto", "ncc") else settings.measure
    usual = Refinement(measure, levels, across_slices_width=_ACROSS_SLICES_WIDTH)
    how = _for_motion(usual, assessment, settings, plan)
    if not plan.same_contrast:
        how = _across_contrasts(how, assessment)
    return _stiffened(how, settings.smoothness)


def _for_motion(how: Refinement, assessment: Assessment, settings: Settings, plan: Plan) -> Refinement:
    robustness = _robustness(assessment)
    # The less the anatomy has moved, the more of what a supple field would follow is noise.
    stiffness = 1 / _within(assessment.typical_offset_voxels, 1 / _STIFFEST, 1)
    if plan.motion == "still":
        return replace(how, robustness=min(robustness, _MOST_ROBUSTNESS / 2), stiffness=1.5)
    if plan.motion == "small":
        # Slight motion is easily lost in noise, so the windows are wide and the scans are blurred.
        quiet = replace(how, window_voxels=4.0, blur_voxels=0.7, weak_support=1.0)
        return replace(quiet, stiffness=stiffness, robustness=robustness)
    if plan.motion == "local":
        # The part that moved does not correlate yet, and must be free to leave its surroundings.
        return replace(how, window_voxels=2.6, difference_share=0.85, weak_support=0.1)
    if plan.motion == "large":
        # Narrow windows let an organ slide along its wall. Robustness is lower, since little is in place at first.
        sliding = replace(how, window_voxels=1.5, robustness=max(robustness - 2, 0))
        detail_mm = _detail_after_search_mm(assessment) if plan.search else 0
        return replace(sliding, stiffness=stiffness, finest_detail_mm=detail_mm)
    # Unlike anatomy correlates poorly at first. If only its outlines are shared, fine detail is not followed.
    detail_mm = 0.7 * assessment.voxel_mm if _shares_only_outlines(assessment, settings) else 0
    return replace(how, difference_share=0.4, finest_detail_mm=detail_mm)


def _detail_after_search_mm(assessment: Assessment) -> float:
    """The less far the blocks have moved, the stiffer the field is: from half an assessed voxel to over one."""
    return assessment.voxel_mm * 2.2 / _within(assessment.far_offset_voxels, 1.8, 4.4)


def _across_contrasts(how: Refinement, assessment: Assessment) -> Refinement:
    """Edges lie a little differently in each contrast, and a supple field would make up matches for them."""
    stiffer, (finest, *coarser) = _stiffened(how, _STIFFER_ACROSS_CONTRASTS), how.levels
    # The stiffer field has less left to find at the finest level.
    levels = (replace(finest, iterations=finest.iterations // 2), *coarser)
    return replace(stiffer, levels=levels, robustness=_robustness(assessment), window_voxels=1.25)


def _robustness(assessment: Assessment) -> float:
    return min(math.log(_TYPICAL_WEIGHT, _within(assessment.typical_match, 0.1, 0.99)), _MOST_ROBUSTNESS)


def _stiffened(how: Refinement, factor: float) -> Refinement:
    return replace(how, stiffness=factor * how.stiffness, finest_detail_mm=factor * how.finest_detail_mm)


def _within(value: float, least: float, most: float) -> float:
    return min(max(value, least), most)


def ignored_settings(settings: Settings, *, searched: bool, refined: bool) -> tuple[str, ...]:
    """The names of the settings that were changed but had no effect, given which stages ran."""
    unused = [] if refined else ["preset", "smoothness", "measure", "contrast"]
    if settings.measure not in ("auto", "ncc"):
        unused.append("contrast")
    if settings.transform != "deformable" or not settings.refine or settings.steers:
        unused.append("subjects")
    if settings.transform != "deformable":
        unused.append("refine")
    if not searched:
        unused.append("start")
    defaults = Settings()
    return tuple(name for name in dict.fromkeys(unused) if getattr(settings, name) != getattr(defaults, name))
