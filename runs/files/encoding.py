"""Names the encoding of a text file: by its first bytes, by the caller, or by chardet."""

import codecs
import re
from typing import BinaryIO

from .source import CHUNK_BYTES, first_bytes

# Unicode, and what Excel saves in. Given every encoding it knows, chardet garbles ordinary lists.
CANDIDATES = (
    "ascii", "utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be",
    "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256",
    "cp874", "cp932", "gb18030", "big5", "cp949",
)  # fmt: skip
SAMPLE_BYTES = 200_000
# Of 494 generated lists, half with their first accent after 280 KB, chardet read all from passages
# of this size, 474 from the accented lines alone and 450 from passages of 16 KB.
PASSAGE_BYTES = 256
# A byte-order mark, or two ASCII characters in UTF-16. These are not left to chardet, which drops
# a mark if any later byte is damaged, and swaps the byte order of UTF-16 that is mostly digits.
SIGNATURES = {
    rb"\xff\xfe\0\0": "utf-32-le",
    rb"\0\0\xfe\xff": "utf-32-be",
    rb"\xff\xfe|([\t-~]\0){2}": "utf-16-le",
    rb"\xfe\xff|(\0[\t-~]){2}": "utf-16-be",
    rb"\xef\xbb\xbf": "utf-8",
}
# Python has these as text codecs, but no file is saved in them.
NOT_FOR_FILES = {
    "charmap", "idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape", "utf-7",
}  # fmt: skip


def check_encoding(name: str) -> str:
    """The encoding's canonical name. Raises ValueError unless files are saved in it."""
    try:
        codec = codecs.lookup(name).name
        "".encode(codec)  # This refuses codecs such as base64, which are not for text.
    except (LookupError, ValueError):
        codec = "undefined"
    if codec in NOT_FOR_FILES:
        raise ValueError(
            f"{name[:40]!r} is not an encoding that files are saved in. "
            "Name one such as utf-8, windows-1252 or mac-roman."
        )
    return codec.replace("cp125", "windows-125")


def find_encoding(source: BinaryIO, named: str) -> str:
    """A signature outranks `named`, which a schedule may keep after its file becomes Unicode."""
    head = first_bytes(source, 4)
    signed = next((name for start, name in SIGNATURES.items() if re.match(start, head)), "")
    return check_encoding(signed or named or _guess(_sample(source)))


def _guess(sample: bytes) -> str:
    if not sample:
        return "utf-8"
    # Imported late: with its models it takes 30 MB, which a file of plain ASCII is spared.
    import chardet

    guess = chardet.detect(
        sample, max_bytes=SAMPLE_BYTES, compat_names=False, include_encodings=CANDIDATES
    )["encoding"]
    return "utf-8" if guess in (None, "ascii") else guess


def _sample(source: BinaryIO) -> bytes:
    """The first passages that are not plain ASCII, however far into the file they are.

    chardet can't be given the file: it holds all that it is fed, and scores only the first 16 KB.
    """
    sample = bytearray()
    while len(sample) <= SAMPLE_BYTES and (passage := source.read(PASSAGE_BYTES)):
        passage += source.readline(CHUNK_BYTES)
        if not passage.isascii() or b"\0" in passage:
            sample += passage
    # After a line end, a first value such as BMW is not taken for an image's signature.
    return bytes(sample if not sample or b"\0" in sample else b"\n" + sample)
