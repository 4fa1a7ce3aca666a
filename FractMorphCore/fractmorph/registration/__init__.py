"""The pipeline and its stages. `inputs` and `result` need no torch; the other modules do."""
