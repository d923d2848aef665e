"""Owns tickets: stages, slots, budgets, and what is said to people."""
