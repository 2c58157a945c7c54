"""Shows a report's page in a notebook."""

from __future__ import annotations

import html
from collections.abc import Callable
from typing import Any, Dict


def framed(page: str, height: int) -> str:
    """A frame keeps the page's styles from the notebook's."""
    style = f"width: 100%; height: {height}px; border: 0; resize: vertical; overflow: auto"
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="{style}"></iframe>'


class Inspection(Dict[str, Any]):
    """A dict. To show it, a notebook has the file read again."""

    def __init__(self, report: dict[str, Any], page: Callable[[], str]) -> None:
        super().__init__(report)
        self.page = page

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _repr_html_(self) -> str:
        return framed(self.page(), 800)
