"""Parses the command line and prints."""
