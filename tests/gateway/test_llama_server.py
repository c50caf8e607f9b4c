"""Real clients, the gateway, and a real llama-server."""

import anthropic
import openai
import pytest

from tests.fakes import user
from tests.gateway.running import PROTOCOLS, Gateway, outcome
from tests.servers.llama import llama_server

QUESTION = "What is the capital of France?"


@pytest.fixture(scope="module")
def llama():
    with llama_server() as url:
        yield url


@pytest.fixture
def gateway(open_memory, llama):
    gateway = Gateway(open_memory(budget=300, timeout=20, system="Be brief."), llama)
    yield gateway
    gateway.stop()


def test_each_protocol_streams_an_answer_and_then_serves_it_from_the_cache(gateway):
    asked = {"model": "smollm2", "messages": [user(QUESTION)]}
    with openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=gateway.key) as client:
        with client.chat.completions.stream(**asked) as stream:
            answer = stream.get_final_completion().choices[0].message.content
        assert "Paris" in answer and client.chat.completions.create(**asked).usage.total_tokens == 0

        # The server's own stream lacks what this helper needs, and it refuses `previous_response_id`.
        with client.responses.stream(model="other", input=QUESTION) as stream:
            assert stream.get_final_response().output_text == answer
        hit = client.responses.create(model="other", input=QUESTION)
        more = client.responses.create(
            model="other", input="Why?", previous_response_id=hit.id, max_output_tokens=2
        )
        assert hit.usage.total_tokens == 0 and more.usage.input_tokens > 30
        cut = gateway.ask(
            "responses", "Why?", model="other", previous_response_id=hit.id, max_output_tokens=2
        )
        assert outcome(cut) != "exact"
        assert len(client.embeddings.create(model="smollm2", input="سلام").data[0].embedding) == 576
    with anthropic.Anthropic(base_url=gateway.url, api_key=gateway.key) as client:
        with client.messages.stream(**asked, max_tokens=40) as stream:
            first = stream.get_final_message()
        again = client.messages.create(**asked, max_tokens=40)
        assert (first.content[0].text, again.content[0].text, again.usage.output_tokens) == (
            answer,
            answer,
            0,
        )
        assert client.messages.count_tokens(**asked).input_tokens > 10


def test_a_long_chat_with_documents_suits_a_template_that_demands_alternation(gateway):
    assert "must alternate" in gateway.chat([user("One"), user("Two")]).text
    gateway.memory.documents.add("refunds", "Refunds for a parcel are paid within nine days.")
    cited = []
    for number, protocol in enumerate(PROTOCOLS * 2):
        question = f"When are refunds for parcel {number} paid? I sent it back last week, in its own box."
        response = gateway.ask(protocol, question, session="s", stream=number % 2 == 0)
        assert outcome(response) and '"error"' not in response.text
        cited.append(response.headers.get("x-hafiza-sources"))
        gateway.memory.drain()
    assert len(gateway.log()) == 12 and set(cited) == {"refunds"}
    assert gateway.memory.session("s").summaries()
