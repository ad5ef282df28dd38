"""Pennon under pylance's name. `lance.X` is `pennon.X`, be that a class or a module."""

import importlib
import sys
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from pennon_as_lance import refuse_pylance

refuse_pylance()
if find_spec("pennon") is None:
    raise ImportError("pennon-as-lance only gives Pennon another name; install Pennon itself too")

_pennon = importlib.import_module("pennon")

# Libraries choose their calls by the release of pylance.
__version__ = "15.0.0"
__path__: list[str] = []
__all__ = _pennon.__all__


def __getattr__(name: str) -> Any:
    return getattr(_pennon, name)


def __dir__() -> list[str]:
    return dir(_pennon)


def _module(name: str, homes: dict[str, str], **values: object) -> ModuleType:
    """One of pylance's inner modules, with the names that libraries take from it."""

    def find(wanted: str) -> Any:
        if wanted not in homes:
            raise AttributeError(f"Pennon has no lance.{name}.{wanted}")
        home = importlib.import_module(homes[wanted])
        return home if wanted == homes[wanted] else getattr(home, wanted)

    module = sys.modules[f"lance.{name}"] = ModuleType(f"lance.{name}")
    vars(module).update(values, __getattr__=find)
    return module


lance = _module("lance", {"CompactionMetrics": "pennon.optimize", "LanceSchema": "pennon.schema"})
types = _module("types", {}, ReaderLike=Any)
dependencies = _module(
    "dependencies", {"pandas": "pandas"}, _PANDAS_AVAILABLE=bool(find_spec("pandas"))
)
# Importing it later would put the module in the place of the function of that name.
sys.modules["lance.dataset"] = sys.modules["pennon.dataset"]
