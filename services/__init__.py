"""The processes of superagent and the I/O that they share."""
