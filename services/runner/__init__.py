"""Runs commands in the sandbox, where the code is."""
