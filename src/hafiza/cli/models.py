"""`hafiza models`: getting models ready before they are needed."""

import click

from hafiza.cli.options import Values, with_settings
from hafiza.cli.output import say
from hafiza.settings import checked_settings

models = click.Group("models")


@models.command()
@with_settings("embedder", "model", "judge", without=("db",))
def fetch(settings: Values) -> None:
    """Download and prepare the embedder and any local: model, so that later runs need no network.

    It opens no database, and calls no endpoint.
    """
    from hafiza.embedding.embedders import LocalEmbedder, open_embedder

    chosen = checked_settings(settings)
    embedder = open_embedder(chosen.embedder, base_url=chosen.base_url)
    if isinstance(embedder, LocalEmbedder):
        embedder.load()
        say(f"The embedder is ready in {embedder.folder()}.")
    else:
        say("The embedder is an endpoint, which needs no download.")
    for name in dict.fromkeys((chosen.model, chosen.judge, chosen.fact_model)):
        if isinstance(name, str) and name.startswith("local:"):
            from hafiza.models.chat import open_chat_model
            from hafiza.models.local import LocalModel

            if isinstance(model := open_chat_model(name), LocalModel):
                say(f"The model {model.name} is ready in {model.folder()}.")
