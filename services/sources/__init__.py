"""Where triggers come from and replies go: one folder per source."""
