"""Events, ids, policy and the pure state that every service derives from the log."""
