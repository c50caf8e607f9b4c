"""What the routes share: the key, the memory, and the shapes of bodies and errors."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from hafiza.access.keyed import KeyedMemory
from hafiza.core.limits import MAX_COUNT, MAX_NAME_CHARACTERS
from hafiza.gateway.auth import KEYED_MEMORY
from hafiza.protocols.events import encoded
from hafiza.stores.protocols.keys import Role

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARACTERS)]
Count = Annotated[int, Field(ge=0, le=MAX_COUNT)]
PageSize = Annotated[int, Field(ge=1, le=1000)]
Seconds = Annotated[float, Field(gt=0)]
Object = dict[str, Any]


class Body(BaseModel):
    # A `tenant` or `security` that was silently ignored would look as if it had been obeyed.
    model_config = ConfigDict(extra="forbid")


class Fault(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class Failure(BaseModel):
    error: Fault


async def _keyed(request: Request) -> KeyedMemory:
    memory: KeyedMemory = request.scope[KEYED_MEMORY]
    return memory


Keyed = Annotated[KeyedMemory, Depends(_keyed)]


def router_for(role: Role, tag: str) -> APIRouter:
    async def allowed(memory: Keyed) -> None:
        memory.rights.require(role, "this route")

    # `AuthMiddleware` has checked the key. The scheme is here for the description.
    scheme = HTTPBearer(auto_error=False, description="A key from `hafiza keys create`.")
    return APIRouter(
        tags=[tag],
        dependencies=[Depends(scheme), Depends(allowed)],
        responses={"4XX": {"model": Failure}, "5XX": {"model": Failure}},
    )


def reply(value: object) -> Response:
    """Stored text may hold a lone surrogate, which pydantic cannot write."""
    return Response(encoded(value), media_type="application/json")


def fields_of(record: object, shape: type[BaseModel]) -> Object:
    return {name: getattr(record, name) for name in shape.model_fields}
