"""Opening a chat model from whatever names one."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from hafiza.core.json import without
from hafiza.errors import ModelError, SettingsError
from hafiza.models.protocols import ChatModel
from hafiza.protocols.completion import Completion

DEFAULT_LOCAL_MODEL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"

_OF_ONE_ANSWER = frozenset(
    """
    stream stream_options n stop stop_sequences max_tokens max_completion_tokens max_output_tokens min_tokens
    temperature top_p top_k seed frequency_penalty presence_penalty logit_bias logprobs top_logprobs verbosity
    tools tool_choice parallel_tool_calls functions function_call max_tool_calls web_search_options plugins
    enable_search search_parameters mcp_servers container response_format text output_config output_format
    grammar json_schema structured_outputs guided_json guided_regex guided_choice guided_grammar
    modalities audio prediction include truncation background prompt prompt_cache_key context_management
    """.split()  # noqa: SIM905
)


def open_chat_model(
    spec: object,
    *,
    identity: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    timeout: float = 60,
) -> ChatModel:
    """The chat model that `spec` names. Nothing is loaded or contacted until it is used.

    `identity` names a callable or a LangChain model. The other options apply to a name at an endpoint.
    """
    if isinstance(spec, str) and spec.removeprefix("local:").strip():
        if spec.startswith("local:"):
            from hafiza.models.local import LocalModel

            return LocalModel(spec.removeprefix("local:"))
        from hafiza.models.endpoint import Endpoint
        from hafiza.models.remote import RemoteModel

        return RemoteModel(spec, Endpoint(base_url, api_key, timeout))
    if any(kind.__module__.startswith("langchain_core.runnables") for kind in type(spec).__mro__):
        from hafiza.models.langchain import LangChainModel

        return LangChainModel(spec, identity)
    if all(hasattr(spec, member) for member in ("name", "identity", "generate", "agenerate", "close")):
        return cast(ChatModel, spec)
    if callable(spec):
        from hafiza.models.function import FunctionModel

        return FunctionModel(spec, identity)
    given = repr(spec) if isinstance(spec, str) else type(spec).__name__
    raise SettingsError(
        f"the model must be a name, 'local:<hub id>', a LangChain chat model or a callable, not {given}"
    )


def complete(
    model: ChatModel, messages: Sequence[dict[str, Any]], parameters: Mapping[str, Any]
) -> Completion:
    """The whole reply, without streaming."""
    items = list(model.generate(messages, parameters, stream=False))
    if not items or not isinstance(items[-1], Completion):
        raise ModelError(f"the model {model.name} gave no completion")
    return items[-1]


def side_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a turn's parameters that a summary or a verdict needs too.

    Providers' own fields stay, as they can be required or carry a privacy choice. What shapes an answer goes.
    """
    return without(parameters, *_OF_ONE_ANSWER)
