"""I/O that two or more roles share."""
