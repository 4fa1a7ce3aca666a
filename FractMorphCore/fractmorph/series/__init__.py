"""Motion correction of a 4D series of any anatomy. Only registering its frames needs torch."""
