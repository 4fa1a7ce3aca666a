"""Charts of a table's columns."""

from __future__ import annotations

import slicer

from . import Node


def addChart(name: str, table: Node, columns: dict[str, str | None], yTitle: str) -> Node:
    """A line against the table's first column for each of `columns`, in its colour ('r g b') if it has one."""
    scene, xColumn = slicer.mrmlScene, table.GetColumnName(0)
    chart = scene.AddNewNodeByClass("vtkMRMLPlotChartNode", scene.GenerateUniqueName(name))
    chart.SetXAxisTitle(xColumn)
    chart.SetYAxisTitle(yTitle)
    for column, colour in columns.items():
        series = scene.AddNewNodeByClass("vtkMRMLPlotSeriesNode", column)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetPlotType(series.PlotTypeScatter)
        series.SetXColumnName(xColumn)
        series.SetYColumnName(column)
        if colour:
            series.SetColor(*map(float, colour.split()))
        else:
            series.SetUniqueColor()
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return chart
