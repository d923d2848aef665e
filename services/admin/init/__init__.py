"""`init`: from a checkout and a few answers to a working configuration."""
