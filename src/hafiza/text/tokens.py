"""Token counts of text, messages and tool definitions."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import toktok

from hafiza.core.messages import Message, is_media, part_text

# OpenAI's chat format wraps each message in three tokens and its role, and opens the reply with three.
MESSAGE_OVERHEAD = 4
REPLY_OVERHEAD = 3
# What GPT-4o charges for a square image in high detail and in low. Other media count as the first.
MEDIA_TOKENS = 765
LOW_DETAIL_TOKENS = 85

_LONGEST_TOKEN = 128
_SURROGATE = re.compile("[\ud800-\udfff]")
_ENCODINGS = (
    (re.compile(r"gpt-3\.?5|gpt-4(?![o.\d])", re.IGNORECASE), "cl100k_base"),
    (re.compile("qwen", re.IGNORECASE), "qwen3.5"),
)


@dataclass(frozen=True, slots=True)
class Tokenizer:
    encoding: str

    def count(self, text: str) -> int:
        try:
            # `batch_count` asks the system for its number of cores each time, which costs more than counting.
            return toktok.truncate(text, 0, self.encoding)[1]
        except UnicodeEncodeError:
            return self.count(_SURROGATE.sub("\ufffd", text))

    def truncate(self, text: str, tokens: int) -> str:
        """The longest start of `text` within `tokens`."""
        start = _SURROGATE.sub("\ufffd", text[: max(tokens, 0) * _LONGEST_TOKEN])
        return text[: len(toktok.truncate(start, max(tokens, 0), self.encoding)[0])]

    def message(self, message: Message) -> int:
        tokens = MESSAGE_OVERHEAD
        for key, value in message.items():
            if key == "content" and isinstance(value, list):
                tokens += sum(map(self._part, value))
            elif key == "content":
                tokens += self.count(value) if value else 0
            elif key != "role" and value is not None and not key.startswith("_"):
                tokens += 1 + self._value(value)
        return tokens

    def messages(self, messages: Iterable[Message]) -> int:
        return sum(map(self.message, messages))

    def definitions(self, parameters: Mapping[str, Any]) -> int:
        """The request fields that a provider writes into the prompt."""
        fields = ("tools", "functions", "response_format")
        return sum(self._value(parameters[name]) for name in fields if parameters.get(name))

    def _value(self, value: object) -> int:
        return self.count(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))

    def _part(self, part: Message) -> int:
        if is_media(part):
            image = part.get("image_url")
            return (
                LOW_DETAIL_TOKENS
                if isinstance(image, dict) and image.get("detail") == "low"
                else MEDIA_TOKENS
            )
        text = part_text(part)
        return 1 + self._value(text if text is not None and len(part) <= 2 else part)


@lru_cache(maxsize=256)
def tokenizer_for(model: str | None = None) -> Tokenizer:
    """o200k, unless the model's name calls for another vocabulary."""
    return Tokenizer(
        next((name for pattern, name in _ENCODINGS if pattern.search(model or "")), "o200k_base")
    )
