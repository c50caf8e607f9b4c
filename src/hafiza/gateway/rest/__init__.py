"""The routes that FastAPI serves and describes."""

from hafiza.gateway import mcp
from hafiza.gateway.rest import cache, documents, facts, openai, operations, sessions

routers = [module.router for module in (openai, sessions, documents, facts, cache, operations, mcp)]
