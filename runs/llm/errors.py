from runs.engine import Fatal


class Unacceptable(Fatal):
    """The model refuses this request, and would take others."""


class TooLong(Unacceptable):
    """The request doesn't fit the model's context."""
