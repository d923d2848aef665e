"""The processes of superagent and the I/O that they share."""

VERSION = "0.1.0"
