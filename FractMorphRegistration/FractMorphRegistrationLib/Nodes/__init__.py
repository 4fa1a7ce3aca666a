"""MRML nodes, in RAS under parent transforms, to and from the core's types, in LPS world space. Needs no Qt."""

from typing import Any

Node = Any
"""A `vtkMRMLNode`."""
