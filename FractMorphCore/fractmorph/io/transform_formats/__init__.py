"""One reader for each program's transform files. `io.transforms` tells which of them a file needs."""
