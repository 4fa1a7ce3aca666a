"""Tests of the Slicer extension, on the real MRML libraries."""
