"""Why a page was not read. Each message is one clause, to be set into a sentence."""


class Gone(Exception):
    """Retrying cannot help."""


class Down(Exception):
    """A later attempt may succeed."""


class NotAllowed(Exception):
    """The address is not public, and nothing allows it."""
