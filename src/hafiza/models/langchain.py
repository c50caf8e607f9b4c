"""A LangChain chat model as one of Hafiza's."""

import hashlib
import json
import os
from collections.abc import Generator, Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, convert_to_openai_messages
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.runnables import RunnableBinding

from hafiza.errors import ModelError
from hafiza.models.blocking import BlockingModel
from hafiza.protocols.chat_completions import CHAT_COMPLETIONS
from hafiza.protocols.completion import USED_HOSTED_TOOLS, Completion, standard_reason

# Where providers say why a reply ended. A cut-off one must not pass for finished, or it gets cached.
_REASON_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")


class LangChainModel(BlockingModel):
    def __init__(self, model: Any, identity: str | None) -> None:
        self._model = model
        bound = []
        while isinstance(model, RunnableBinding):
            bound.append(model.kwargs)
            model = model.bound
        kind = type(model)
        # Declared fields only: a model gains cached attributes as it is used.
        declared = type(model).model_fields if isinstance(model, BaseChatModel) else {}
        fields = {name: getattr(model, name) for name in declared}
        self.own_parameters = [fields, *bound]
        """What it adds to each request by itself, which may turn on a provider's search."""
        names = [
            fields[key] for key in ("model_name", "model", "model_id") if isinstance(fields.get(key), str)
        ]
        self.name = names[0] if names else identity or kind.__name__
        if names and not identity:
            settings = json.dumps([kind.__module__, fields, bound], default=_endpoint_of, skipkeys=True)
            identity = f"{kind.__name__}:{self.name}:{hashlib.sha256(settings.encode()).hexdigest()[:16]}"
        self.is_named = bool(identity)
        # Two chains or custom models that name no model cannot be told apart, so they share nothing.
        self.identity = f"langchain:{identity or os.urandom(16).hex()}"

    def _reply(
        self, messages: Sequence[dict[str, Any]], parameters: Mapping[str, Any], stream: bool
    ) -> Generator[str | Completion, None, None]:
        model, options = self._model, dict(parameters)
        if tools := options.pop("tools", None):
            model = model.bind_tools(tools, tool_choice=options.pop("tool_choice", None))
        pieces = []
        prompt = list(messages)
        for piece in model.stream(prompt, **options) if stream else [model.invoke(prompt, **options)]:
            pieces.append(AIMessageChunk(content=piece) if isinstance(piece, str) else piece)
            if not isinstance(pieces[-1], AIMessage):
                raise ModelError(f"the model {self.name} gave {type(piece).__name__}, and not a message")
            yield str(pieces[-1].text)
        yield _completion(add_ai_message_chunks(*pieces) if len(pieces) > 1 else pieces[0], len(pieces) > 1)


def _endpoint_of(value: object) -> str:
    """Stands in for what is not plain data. A client gives its address; a secret gives only its type."""
    return str(getattr(value, "base_url", type(value).__name__))


def finish_reason(metadata: Mapping[str, Any]) -> str | None:
    return next((standard_reason(metadata[key]) for key in _REASON_FIELDS if metadata.get(key)), None)


def is_reusable(reply: AIMessage) -> bool:
    """Whether the reply was finished and is text alone, which is all that a hit gives back."""
    beside_text = ("parsed", "refusal", "audio", "function_call", "tool_outputs", "annotations")
    return (
        finish_reason(reply.response_metadata) in (None, "stop")
        and not reply.invalid_tool_calls
        and not any(map(reply.additional_kwargs.get, beside_text))
        and all(
            block["type"] in ("text", "reasoning") and not block.get("annotations")
            for block in reply.content_blocks
        )
    )


def _completion(reply: AIMessage, streamed: bool) -> Completion:
    reason = finish_reason(reply.response_metadata)
    if reason is None and streamed and reply.response_metadata.get("model_provider") == "openai":
        # LangChain lets a stream end early without a word, but this provider always gives a reason.
        raise ModelError("the reply broke off before it was finished")
    message: dict[str, Any] = {
        "content": str(reply.text),
        "tool_calls": convert_to_openai_messages(AIMessage("", tool_calls=reply.tool_calls)).get(
            "tool_calls"
        ),
        **{name: reply.additional_kwargs.get(name) for name in ("refusal", "reasoning_content")},
    }
    blocks = reply.content_blocks
    if reply.additional_kwargs.get("tool_outputs") or any(
        block["type"].startswith("server_tool") for block in blocks
    ):
        message[USED_HOSTED_TOOLS] = True
    cited = [note for block in blocks if block["type"] == "text" for note in block.get("annotations", ())]
    citations = cited or reply.additional_kwargs.get("citations")
    reason = reason or ("tool_calls" if reply.tool_calls else "stop")
    used = reply.usage_metadata
    usage = used and {"prompt_tokens": used["input_tokens"], "completion_tokens": used["output_tokens"]}
    choice = {"message": message, "finish_reason": reason}
    return CHAT_COMPLETIONS.completion({"choices": [choice], "usage": usage, "citations": citations})
