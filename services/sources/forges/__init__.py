"""What sources that host code have in common. This is no source itself."""
