"""What people read in place of the names of the cache's rules."""

_RULES = {
    "absent": "Nothing similar stored",
    "age": "Older than asked for",
    "audit": "Held back for an audit",
    "changing": "Its figures change",
    "check": "Held back for a check",
    "date": "Different date",
    "echo": "Answer echoes a word",
    "error": "Lookup failed",
    "evidence": "Too little evidence",
    "expired": "Answer expired",
    "feedback": "Marked wrong before",
    "grammar": "Different grammar",
    "invalidated": "Answer invalidated",
    "language": "Different language",
    "length": "Too long to compare",
    "name": "Different name",
    "negation": "One is negated",
    "now": "About the present",
    "number": "Different number",
    "off": "Reuse turned off",
    "opposite": "Opposite meaning",
    "order": "Roles swapped",
    "person": "Different person",
    "personal": "May depend on the person",
    "quotation": "Different quotation",
    "refresh": "Fresh answer asked for",
    "shadow": "Held back in shadow mode",
    "shared": "Shared a call",
    "spelling": "Different spelling",
    "stale": "Too old to trust",
    "symbol": "Different symbol",
    "unit": "Different unit",
    "unseen": "Unfamiliar word",
    "wording": "Different wording",
    "words": "Words unaccounted for",
}


def rule_label(rule: str) -> str:
    return _RULES.get(rule) or rule.replace("_", " ").capitalize()
