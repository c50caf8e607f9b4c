"""What people read in place of the names of the cache's rules."""

_RULES = {
    "absent": "Nothing similar stored",
    "audit": "Held back for an audit",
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
    "opposite": "Opposite meaning",
    "order": "Roles swapped",
    "person": "Different person",
    "refresh": "Fresh answer asked for",
    "unit": "Different unit",
    "unseen": "Unfamiliar word",
    "words": "Words unaccounted for",
}


def rule_label(rule: str) -> str:
    return _RULES.get(rule) or rule.replace("_", " ").capitalize()
