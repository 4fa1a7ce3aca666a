"""Motion through a cine series: a transform for each frame, volume curves and strain. Only `track` needs torch."""
