"""Direction-of-arrival estimation for sonar.

Names load when first used, so that the command line starts without NumPy.
"""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

# In a checkout, this folder hides the installed package, which alone has the compiled extension.
__path__ = extend_path(__path__, __name__)

if TYPE_CHECKING:
    from pydoa.array import Array as Array

_HOMES = {
    "Array": "array",
    "Batch": "results",
    "Device": "link",
    "DoaError": "errors",
    "Estimator": "estimator",
    "LinkError": "link",
    "Listener": "link",
    "Pipeline": "pipeline",
    "PipelineSettings": "pipeline",
    "Report": "report",
    "Settings": "settings",
    "Sources": "results",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        globals()[name] = getattr(import_module(f"pydoa.{_HOMES[name]}"), name)
        return globals()[name]
    if name == "__version__":
        return import_module("importlib.metadata").version("pydoa-sonar")
    if name.isidentifier() and find_spec(f"pydoa.{name}"):
        return import_module(f"pydoa.{name}")
    raise AttributeError(f"module 'pydoa' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
