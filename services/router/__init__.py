"""Gives every trigger exactly one disposition."""
