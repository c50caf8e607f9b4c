"""Cutting a document's prose and tables into passages."""

from collections.abc import Callable, Iterator

from hafiza.documents.tables import TABLE, table_passages
from hafiza.search.chunking import Section, section_chunks, sections
from hafiza.stores.protocols.documents import Passage

# One vector says little about a long text, least of all across languages.
_LONGEST_PASSAGE = 320


def passages_of(name: str, text: str, fits: Callable[[str], bool]) -> Iterator[Passage]:
    def prose(part: Section) -> Iterator[Passage]:
        for chunk in section_chunks(text, part, fits, _LONGEST_PASSAGE):
            yield Passage(name, text[chunk.start : chunk.end], chunk.heading, chunk.continues)

    for start, body, end, heading in sections(text):
        for table in TABLE.finditer(text, text.rfind("\n", 0, body) + 1, end):
            if table.start() > body:  # headings alone are in the passages' `heading` already
                yield from prose(Section(start, body, table.start(), heading))
            yield from (
                Passage(name, rows, heading) for rows in table_passages(table, fits, _LONGEST_PASSAGE)
            )
            start = body = table.end()
        yield from prose(Section(start, body, end, heading))
