"""Watches services and workers from outside."""
