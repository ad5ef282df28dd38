"""Finds the modules of `lance` in Pennon. Python imports this as it starts, so it stays light."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType


def refuse_pylance() -> None:
    from importlib.metadata import distributions

    if any(True for _ in distributions(name="pylance")):
        raise ImportError(
            "pylance and pennon-as-lance are both installed, and each provides `lance`. Run "
            "`pip uninstall pylance` to use Pennon, or `pip uninstall pennon-as-lance` to use "
            "pylance (`import pennon` works beside it)"
        )


class _Finder:
    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == "lance":
            refuse_pylance()  # Its package would otherwise win in silence.
        elif name.startswith("lance."):
            from importlib.util import find_spec, spec_from_loader

            if find_spec(_own(name)):
                return spec_from_loader(name, cls)  # type: ignore[arg-type]
        return None

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        from importlib import import_module

        sys.modules[module.__name__] = import_module(_own(module.__name__))


def _own(name: str) -> str:
    return "pennon" + name.removeprefix("lance")


sys.meta_path.insert(0, _Finder)
