"""The log as DuckDB tables: views, recall by id and search."""
