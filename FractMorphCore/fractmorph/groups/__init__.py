"""Tasks that take many registrations: labelling a scan from atlases, and building a template of a group."""
