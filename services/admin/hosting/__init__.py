"""Running the services: all together under `up`, or one alone."""
