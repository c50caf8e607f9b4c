"""Goes once the driver calls `Evidence`."""

from hafiza.cache.verifier import Reading, Verdict, compare, echo_conflict, read
from hafiza.stores.protocols.cache import StoredAnswer


def checked(question: str, asked: Reading, offer: StoredAnswer, servable: str) -> Verdict:
    """The verifier's verdict, and if that is `servable` or better, the echo guard's."""
    verdict = compare(asked, read(offer.question))
    if verdict.kind in ("same", servable) and (echo := echo_conflict(question, offer.question, offer.answer)):
        return Verdict("conflict", "echo", echo)
    return verdict
