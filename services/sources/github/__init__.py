"""GitHub and GitHub Enterprise Server, as a source and a forge."""
