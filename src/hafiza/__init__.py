"""Memory for LLM chat applications: sessions, summaries, recall, facts, documents and an answer cache."""

import lazy_loader

# So that `hafiza --help` pays for none of them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
