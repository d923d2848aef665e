"""Owns the DuckDB file and answers recall, search and SQL."""
