"""The module's panel, a section to a file. These alone import Qt."""
