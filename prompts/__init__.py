"""All text that a model reads."""
