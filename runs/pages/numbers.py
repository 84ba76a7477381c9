"""Numbers that come in an address or a hidden field, where no form checks them."""


def whole_number(text: str, digits: int = 18) -> int | None:
    """None for any other text. By default, it is small enough to ask either database for."""
    return int(text) if text.isascii() and text.isdigit() and len(text) <= digits else None
