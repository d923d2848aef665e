"""The broker: running the embedded one, configuring an outside one, and its users."""
