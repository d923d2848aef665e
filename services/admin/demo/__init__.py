"""`demo`: the real services on a sample repository."""
