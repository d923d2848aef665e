"""Requests that come round by the clock."""
