import pytest
from hypothesis import given
from hypothesis import strategies as st

from hafiza.documents.readers.html import html_text

LINKS = "<li><a href=a>Home</a><li><a href=b>Shop</a><li><a href=c>Help</a>"


def read(page):
    return html_text(page).strip()


def test_html_gives_what_a_reader_sees():
    page = """<style>p {}</style><nav><a>Home</a></nav><h2>Fees &amp; limits</h2><p>Two
    <b>euros</b>.<script>alert("<p>")</script><ul><li>One<li>Two</ul><table><tr><td>a<td>b</table><p>10<sup>3"""
    assert read(page) == "## Fees & limits\n\nTwo euros.\n\n- One\n- Two\n\na | b\n\n10³"


def test_merged_cells_and_paragraphs_keep_their_rows_and_columns():
    page = """<table><caption>Fees</caption><thead><tr><th rowspan=2>City<th colspan=2>Fee<tr><th>Out<th>Back
    <tbody><tr><td rowspan="2"><p>Fez</p><p>Rabat</p><td><td><div>1|2</div><tr><td colspan=2>free</table>"""
    assert read(page) == (
        "Fees\n\n| City | Fee / Out | Fee / Back |\n|---|---|---|\n"
        "| Fez<br>Rabat |  | 1\\|2 |\n| Fez<br>Rabat | free | free |"
    )


def test_a_table_whose_names_run_down_its_side_has_no_header():
    page = "<table><tr><th>Colour<td>red<tr><th>Size<td>large</table>"
    assert read(page) == "|  |  |\n|---|---|\n| Colour | red |\n| Size | large |"


def test_a_table_that_lays_out_the_page_is_no_table():
    inner = "<table><tr><th>City<th>Fee<tr><td>Fez<td>3</table>"
    page = f"<table><tr><td>Logo<td><h1>Fees</h1>{inner}</table>"
    assert read(page) == "Logo\n\n# Fees\n\n| City | Fee |\n|---|---|\n| Fez | 3 |"


@pytest.mark.parametrize(
    "page",
    [
        f"<ul>{LINKS}</ul><p>Text",
        f"<p>Text</p><div class='main-menu'><ul>{LINKS}</ul></div>",
        f"<p>Text</p><footer><ul>{LINKS}</ul></footer>",
        "<div role=navigation><div>Go to</div> page</div><p>Text",
    ],
)
def test_navigation_is_not_content(page):
    assert read(page) == "Text"


def test_a_restaurants_menu_a_list_of_forms_and_an_address_are_content():
    page = f"<ul class=menu><li>Tea</ul><h1>Forms</h1><ul>{LINKS}</ul><footer>Call 800 123 <a>us</a></footer>"
    assert all(word in read(page) for word in ("Tea", "Shop", "800 123"))


TAGS = [
    "table",
    "thead",
    "tbody",
    "tr",
    "td",
    "th",
    "td colspan=2 rowspan=3",
    "p",
    "div",
    "li",
    "caption",
    "h1",
]


@given(
    st.lists(st.sampled_from([f"<{end}{tag}>" for tag in TAGS for end in ("", "/")] + [""] * 9), max_size=40)
)
def test_no_word_is_lost_however_the_tags_are_broken(pieces):
    text = read("".join(piece or f" w{at}x " for at, piece in enumerate(pieces)))
    assert all(f"w{at}x" in text for at, piece in enumerate(pieces) if not piece)


def test_a_struck_price_a_steps_number_and_a_cells_icon_keep_their_meaning():
    assert read("<p>Now <del><s>50</s></del> 30") == "Now ~~50~~ 30"
    assert read("<ol start=4><li>Pay<ul><li>Cash</ul><li>Go</ol>") == "4. Pay\n\n- Cash\n\n5. Go"
    assert read("<table><tr><th>Plan<th>Roaming<tr><td>Gold<td><img alt=Yes></table>").endswith(
        "| Gold | Yes |"
    )
