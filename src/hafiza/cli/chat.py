"""`hafiza chat`."""

import re
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import click

from hafiza.cli.options import Values, name_option, open_memory, tenant_option, with_settings
from hafiza.cli.output import complain, counted, excerpt, note, say, when
from hafiza.context.facts.current import Fact
from hafiza.core.messages import transcript_text
from hafiza.errors import HafizaError, InvalidInput, NotFound
from hafiza.memory import Memory
from hafiza.models.chat import DEFAULT_LOCAL_MODEL
from hafiza.settings import checked_settings
from hafiza.text.decode import decode, open_text

_DEFAULT_ENDPOINT_MODEL = "gpt-4o-mini"
# Only a session that this command named is resumed unasked: the others may be an application's.
_OWN_ID = re.compile(r"chat-\d{8}-[0-9a-f]{6}")
_DEFAULT_USER = "me"
_SESSIONS_SEARCHED = 10_000
_COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?")
_HELP = """\
/new                 start another session
/context [QUESTION]  show what the model would be sent, with token counts
/facts               list what is remembered about you
/forget NUMBER       forget one of those facts
/exit                leave; so does Ctrl-D. Ctrl-C stops a reply"""


@click.command()
@click.option("--session", "id", metavar="ID", help="The session to resume or start.")
@click.option("--new", is_flag=True, help="Start a new session.")
@tenant_option
@name_option("--user", "Who is chatting, and is remembered across sessions.  [default: me]")
@name_option("--security", "The security scope of documents and cached answers.")
@name_option("--domain", "The domain of documents and cached answers.", "default")
@with_settings("model", "base_url", "system", "budget", "cache", "recall")
def chat(
    settings: Values,
    id: str | None,
    new: bool,
    tenant: str,
    user: str | None,
    security: str | None,
    domain: str,
) -> None:
    """Chat with a model that remembers. The last chat is resumed; type /help in it for commands.

    With an endpoint or its key configured, the default model is gpt-4o-mini. With neither, it is a small
    local one. Each line of piped input is a turn, and stdout then holds only the replies.
    """
    if id is not None and new:
        raise click.UsageError("give --session or --new, not both")
    known = checked_settings(settings)
    model = known.model or (
        _DEFAULT_ENDPOINT_MODEL if known.base_url or known.api_key else DEFAULT_LOCAL_MODEL
    )
    typed = sys.stdin.isatty()
    with open_memory({"recall": "user", **settings, "model": model}, create=True, models=True) as memory:
        if id is None:
            id = (None if new else _last_chat(memory, tenant, user)) or _new_id()
        talk = _Talk(memory, id, user, {"tenant": tenant, "security": security, "domain": domain})
        if typed:
            note(f"Chatting with {model}. Type /help for commands.")
        talk.resume(recap=typed)
        failed = False
        for line in _typed_lines() if typed else _piped_lines():
            if line.strip() in ("/exit", "/quit"):
                break
            try:
                talk.take(line.strip())
            except HafizaError as error:
                complain(str(error))
                failed = True
            except KeyboardInterrupt:
                if not typed:
                    raise
                note("[stopped]")
    if failed and not typed:
        raise click.exceptions.Exit(1)


class _Talk:
    def __init__(self, memory: Memory, id: str, user: str | None, scope: dict[str, Any]) -> None:
        self._memory, self._user, self._scope = memory, user or _DEFAULT_USER, scope
        self._listed: list[Fact] = []
        owner: str | None = self._user
        with suppress(NotFound):
            if user is None and memory.sessions.get(id, tenant=scope["tenant"]).user is None:
                owner = None
        self._session = memory.session(id, user=owner, **scope)

    def resume(self, *, recap: bool) -> None:
        memory, session = self._memory, self._session
        last = session.messages(last=2)  # refuses another user's session before anything is typed
        try:
            size = memory.sessions.get(session.id, tenant=session.tenant).size
        except NotFound:
            note(f"New session {session.id}.")
            return
        note(f"Resuming session {session.id}, with {counted(size, 'message')}. /new starts another.")
        for message in last if recap else ():
            note(f"  {message['role']}: {excerpt(transcript_text(message), 100)}")

    def take(self, line: str) -> None:
        command = _COMMAND.fullmatch(line)
        match command.groups() if command else None:
            case ("new", None):
                self._session = self._memory.session(_new_id(), user=self._user, **self._scope)
                note(f"New session {self._session.id}.")
            case ("context", question):
                self._show_context(question)
            case ("facts", None):
                self._show_facts()
            case ("forget", which):
                self._forget(which)
            case ("help", None):
                note(_HELP)
            case (_, None) | ("new", _):
                raise InvalidInput(f"there is no command {line}; /help lists them")
            case _ if line:
                self._answer(line)

    def _answer(self, question: str) -> None:
        begun = False
        try:
            with closing(self._session.stream(question)) as stream:
                for piece in stream:
                    say(piece, end="")
                    begun = True
        finally:
            if begun:
                say()
        assert stream.reply
        if stream.reply.source != "model":
            note(f"[cached: {stream.reply.source} hit]")
        if stream.reply.sources:
            note(f"[sources: {', '.join(stream.reply.sources)}]")

    def _show_facts(self) -> None:
        self._listed = self._memory.facts.list(tenant=self._session.tenant, user=self._user)
        for number, fact in enumerate(self._listed, 1):
            say(f"{number}. {fact.text} ({when(fact.at)})")
        if not self._listed:
            note("Nothing is remembered about you yet.")

    def _forget(self, which: str | None) -> None:
        if not (which and which.isdecimal() and 0 < int(which[:9]) <= len(self._listed)):
            raise InvalidInput("/forget takes the number of a fact, as /facts has listed it")
        fact = self._listed[int(which) - 1]
        self._memory.facts.forget(fact.id, tenant=self._session.tenant, user=self._user)
        note(f"Forgotten: {fact.text}")

    def _show_context(self, question: str | None) -> None:
        context = self._session.context(question)
        for part in context.parts:
            name = "last turn" if part.name == "question" and not question else part.name
            say(f"--- {name}: {counted(part.tokens, 'token')}")
            for message in part.messages:
                say(f"{message['role']}: {transcript_text(message)}")
        say(f"--- in all: {counted(context.tokens, 'token')}")


def _new_id() -> str:
    return f"chat-{time.strftime('%Y%m%d')}-{secrets.token_hex(3)}"


def _last_chat(memory: Memory, tenant: str, user: str | None) -> str | None:
    recent = memory.sessions.list(tenant=tenant, user=user, limit=_SESSIONS_SEARCHED)
    return next(
        (one.id for one in recent if one.user in (user, user or _DEFAULT_USER) and _OWN_ID.fullmatch(one.id)),
        None,
    )


def _typed_lines() -> Iterator[str]:
    with suppress(ImportError):  # Windows has none, and its console edits lines by itself
        import readline  # noqa: F401
    while True:
        try:
            yield input("\n> ")
        except KeyboardInterrupt:
            note("\n(/exit or Ctrl-D leaves)")
        except EOFError:
            say()
            return


def _piped_lines() -> Iterator[str]:
    """A pipe is answered line by line, since its writer may be waiting for the reply."""
    source = sys.stdin.buffer
    return open_text(source) if source.seekable() else map(decode, source)
