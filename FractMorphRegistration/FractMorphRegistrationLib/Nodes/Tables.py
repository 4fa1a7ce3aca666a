"""Table nodes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import slicer
import vtk

from fractmorph.evaluation.scores import COLUMNS, Scores
from fractmorph.io.tables import write_table

from . import Node

REMARKS = "FractMorph.Remarks"
_WARNINGS = "FractMorph.Warnings"


def storable(text: str) -> str:
    """Slicer saves a table's text unquoted, so these characters would shift its cells when the scene is reopened."""
    return text.translate(str.maketrans('"\t\r\n', "\N{RIGHT DOUBLE QUOTATION MARK}   "))


def addTable(
    name: str,
    header: Sequence[str],
    rows: Sequence[Sequence[Any]],
    remarks: Sequence[str] = (),
    warnings: Sequence[str] = (),
) -> Node:
    """A column holds text if any of its cells is text, and else numbers."""
    node = slicer.vtkMRMLTableNode()
    node.SetName(slicer.mrmlScene.GenerateUniqueName(name))
    for number, heading in enumerate(header):
        cells = [row[number] for row in rows]
        column = vtk.vtkStringArray() if any(isinstance(cell, str) for cell in cells) else vtk.vtkDoubleArray()
        column.SetName(heading)
        for cell in cells:
            column.InsertNextValue(storable(cell) if isinstance(cell, str) else cell)
        node.AddColumn(column)
    node.SetUseColumnTitleAsColumnHeader(True)
    node.SetLocked(True)
    node.SetAttribute(REMARKS, "\n".join(remarks))
    node.SetAttribute(_WARNINGS, "\n".join(warnings))
    return slicer.mrmlScene.AddNode(node)


def addScoreTable(scores: Scores, name: str) -> Node:
    """A row for each segment, unpaired ones last. Means, folds and landmark error are its remarks."""
    rows, remarks = scores.rows()[: len(scores.segments)], scores.remarks()
    blank = dict.fromkeys(COLUMNS, math.nan)
    rows += [blank | {"segment": segment, "note": "no partner"} for segment in scores.unpaired]
    if scores.segments:
        means = [scores.mean(key) for key in ("dice_before", "dice_after", "hd95_before_mm", "hd95_after_mm")]
        text = "Mean Dice {:.3f} → {:.3f}; mean HD95 {:.1f} → {:.1f} mm; Dice of all merged {:.3f} → {:.3f}."
        remarks.insert(0, text.format(*means, *scores.merged_dice))
    cells = [[*row.values(), scores.hd95] for row in rows]
    return addTable(name, [*COLUMNS.values(), "HD95 definition"], cells, remarks, scores.warnings)


def addLandmarkTable(scores: Scores, name: str) -> Node:
    note = "not independent" if scores.landmarks_steered else ""
    rows = []
    if errors := scores.landmarks:
        rows = [(*row, note) for row in zip(errors.labels, errors.before_mm, errors.after_mm, strict=True)]
    header = ("Landmark", "Error before (mm)", "Error after (mm)", "Note")
    return addTable(name, header, rows, scores.remarks(), scores.warnings)


def remarksOf(node: Node) -> str:
    return node.GetAttribute(REMARKS) or ""


def warningsOf(node: Node) -> list[str]:
    return (node.GetAttribute(_WARNINGS) or "").splitlines()


def columnsOf(node: Node) -> dict[str, list[Any]]:
    """Cells are text or numbers; None where a number does not apply."""
    table = node.GetTable()
    columns = {}
    for column in map(table.GetColumn, range(table.GetNumberOfColumns())):
        cells = map(column.GetValue, range(table.GetNumberOfRows()))
        columns[column.GetName()] = [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in cells]
    return columns


def saveTable(node: Node, path: Path) -> None:
    """As CSV in which no name can run as a spreadsheet formula."""
    columns = columnsOf(node)
    write_table(path, list(columns), zip(*columns.values(), strict=True))
