"""Turns what sources deliver into triggers."""
