"""The one error that is meant for people."""


class Problem(Exception):
    """One sentence that names a cause and its remedy. It is shown without a traceback."""
