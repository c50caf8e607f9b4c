"""Small PDFs, and where the sample files are."""

import zlib
from pathlib import Path

SAMPLES = Path(__file__).parent / "samples"


def pdf_of(*pages, named=None, font=b"", again=None):
    """Each page's lines, drawn from left to right. `named` changes what the PDF says a character is."""
    used = sorted({letter for page in pages for letter in page or ""} - {"\n"})
    names = {code: (named or {}).get(letter, letter) for code, letter in enumerate(used, 1)}
    pairs = [f"<{code:04x}> <{name.encode('utf-16-be').hex()}>" for code, name in names.items() if name]

    def stream(data, more=b""):
        data = zlib.compress(data)
        return b"<</Length %d/Filter/FlateDecode%s>>stream\n%s\nendstream" % (len(data), more, data)

    def content(page):
        if page is None:
            return "600 0 0 800 0 0 cm /I Do"
        lines = ("".join(f"{used.index(letter) + 1:04x}" for letter in line) for line in page.split("\n"))
        shown = "".join(f"<{line}> Tj 0 -14 Td " for line in lines)
        return "".join(f"BT /F 12 Tf {left} 700 Td {shown} ET " for left in (50, again) if left)

    kids = " ".join(f"{9 + 2 * at} 0 R" for at in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/MediaBox[0 0 600 800]/Resources 3 0 R>>".encode(),
        b"<</Font<</F 4 0 R>>/XObject<</I 8 0 R>>>>",
        b"<</Type/Font/Subtype/Type0/Encoding/Identity-H/DescendantFonts[5 0 R]/ToUnicode 6 0 R>>",
        b"<</Type/Font/Subtype/CIDFontType2/BaseFont/X/DW 500/FontDescriptor<</FontFile2 7 0 R>>>>",
        stream(f"begincmap {len(pairs)} beginbfchar {' '.join(pairs)} endbfchar endcmap".encode()),
        stream(font),
        stream(b"\0", b"/Subtype/Image/Width 1/Height 1"),
    ]
    for page in pages:
        objects += [b"<</Type/Page/Contents %d 0 R>>" % (len(objects) + 2), stream(content(page).encode())]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % item for item in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer\n<</Root 1 0 R>>\n%%EOF\n"
