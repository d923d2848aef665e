"""The only exit: posts, pushes, opens and merges pull requests."""
