"""Gives openpyxl only the number formats of a workbook's styles.

It refuses a whole workbook over a fill, font or colour that Excel accepts, such as `<fill/>`, and
it reads a date in one of the Asian built-in formats as a number.
"""

from typing import Any
from xml.sax.saxutils import quoteattr
from zipfile import ZipFile

# How these look depends on the reader's language. Only whether each is a date or a time matters.
ASIAN_FORMATS = {
    **dict.fromkeys([*range(27, 37), *range(50, 59), *range(71, 75), 81], "yyyy-mm-dd"),
    **dict.fromkeys([32, 33, 75, 76, 78, 80], "h:mm:ss"),
    77: "yyyy-mm-dd h:mm",
    79: "[h]:mm:ss",
}
STYLES = """<styleSheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">
<numFmts>{formats}</numFmts><fonts><font/></fonts><fills><fill><patternFill/></fill></fills>
<borders><border/></borders><cellStyleXfs><xf/></cellStyleXfs><cellXfs>{cells}</cellXfs>
<cellStyles><cellStyle name="Normal" xfId="0"/></cellStyles></styleSheet>"""


class PlainlyStyled(ZipFile):
    def read(self, name: Any, pwd: bytes | None = None) -> bytes:
        content = super().read(name, pwd)
        return _number_formats_alone(content) if name == "xl/styles.xml" else content


def _number_formats_alone(content: bytes) -> bytes:
    from openpyxl.xml.functions import fromstring

    styles = fromstring(content)
    codes = ASIAN_FORMATS | {
        int(each.get("numFmtId")): each.get("formatCode", "General")
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    used = [int(each.get("numFmtId", 0)) for each in styles.iterfind("{*}cellXfs/{*}xf")]
    return STYLES.format(
        formats="".join(
            f'<numFmt numFmtId="{number}" formatCode={quoteattr(code)}/>'
            for number, code in codes.items()
        ),
        cells="".join(f'<xf numFmtId="{number}"/>' for number in used or [0]),
    ).encode()
