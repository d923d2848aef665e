"""Runs workers."""
