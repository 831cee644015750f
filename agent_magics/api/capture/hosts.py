"""The addresses that capture knows: providers of models, services whose replies are recorded, and telemetry."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import SplitResult, urlsplit

from agent_magics.core.errors import UsageError
from agent_magics.models.providers import PROVIDERS, Provider

HUGGING_FACE = Provider("huggingface", "https://router.huggingface.co/v1", ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"))
HOSTED = [*(row for row in PROVIDERS.values() if row.needs_key and row.base_url), HUGGING_FACE]
SERVICES = (
    *("mermaid.ink", "kroki.io", "wikipedia.org", "export.arxiv.org", "duckduckgo.com", "api.tavily.com"),
    *("google.serper.dev", "serpapi.com", "api.search.brave.com", "api.exa.ai"),
)
"""Each with its subdomains."""
SERVICE_KEYS = ("TAVILY_API_KEY", "SERPER_API_KEY", "SERPAPI_API_KEY", "BRAVE_API_KEY", "EXA_API_KEY")
TRACE_KEYS = ("LANGSMITH_API_KEY", "LANGCHAIN_API_KEY")
"""Two names of one key."""
_TELEMETRY = re.compile(
    r"(\w+\.)?api\.smith\.langchain\.com/|api\.openai\.com/v1/traces|telemetry\.crewai\.com/"
    r"|app\.crewai\.com/crewai_plus/api/v1/tracing|huggingface\.co/api/(telemetry|agent-harnesses)"
    r"|logfire-\w+\.pydantic\.dev/|(\w+\.)*posthog\.com/|api\.gradio\.app/gradio-"
)
_BY_ORIGIN = {
    urlsplit(address)[:2]: row for row in (*PROVIDERS.values(), HUGGING_FACE) for address in row.fixed_addresses
}


def provider_at(address: SplitResult) -> Provider | None:
    return _BY_ORIGIN.get(address[:2])


def is_telemetry(address: SplitResult) -> bool:
    return bool(_TELEMETRY.match(f"{address.hostname}{address.path}"))


def is_among(address: SplitResult, hosts: tuple[str, ...]) -> bool:
    names = [f".{address.hostname}", f".{address.netloc.rpartition('@')[2].lower()}"]  # without and with the port
    return any(name.endswith(f".{host}") for host in hosts for name in names)


def checked(hosts: str | Iterable[str]) -> tuple[str, ...]:
    """Host names as people give them: in a list or with commas, and perhaps as whole addresses."""
    found = []
    for given in filter(None, map(str.strip, hosts.split(",") if isinstance(hosts, str) else map(str, hosts))):
        host = re.sub(r"^\w+://(.*@)?|^\*\.|/.*", "", given.lower())
        if not re.fullmatch(r"(localhost|[\w-]+(\.[\w-]+)+)(:\d+)?", host):
            raise UsageError(f"{given!r:.60} is no host. Write hosts like this: --hosts api.example.org,localhost:8000")
        found.append(host)
    return tuple(found)
