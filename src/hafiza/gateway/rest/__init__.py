"""The routes that FastAPI serves and describes."""

from hafiza.gateway.rest import cache, documents, openai, operations, sessions

routers = [module.router for module in (openai, sessions, documents, cache, operations)]
