"""The operator's own source: `say`, the panel, and repositories that take a branch."""
