"""Hafiza's documents as a LangChain retriever."""

from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from pydantic import ConfigDict

from hafiza.aio import AsyncMemory, blocking
from hafiza.core.threads import in_thread
from hafiza.memory import Memory


class HafizaRetriever(BaseRetriever):
    """The best passages first, each with `source` and `score` as metadata. `invoke` takes `k` too."""

    model_config = ConfigDict(extra="forbid")  # a misspelt tenant must not fall back to the default one

    memory: Memory | AsyncMemory
    tenant: str = "default"
    security: str | None = None
    domain: str | None = None
    k: int = 4

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, k: int | None = None
    ) -> list[Document]:
        return self._search(query, k)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, k: int | None = None
    ) -> list[Document]:
        return await in_thread(self._search, query, k)

    def _search(self, query: str, k: int | None) -> list[Document]:
        passages = blocking(self.memory).documents.search(
            query,
            tenant=self.tenant,
            security=self.security,
            domain=self.domain,
            k=self.k if k is None else k,
        )
        return [Document(one.text, metadata={"source": one.document, "score": one.score}) for one in passages]
