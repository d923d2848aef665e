"""`doctor`: trying a configuration against the real things."""
