"""The child process that runs torch, and the way to it. Nothing here imports Slicer, VTK or Qt."""
