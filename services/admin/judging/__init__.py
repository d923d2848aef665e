"""The router off the record: `eval`, and a policy tried on the past."""
