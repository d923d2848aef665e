"""What the operator runs: start, set up, check, back up."""
