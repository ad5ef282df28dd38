"""Keeping secrets out of the registry.

A setting may refer to an environment variable as `${NAME}`, and the reference is what is stored. A
secret given as it stands is left out, and lasts only as long as the process that gave it.
"""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping

from pennon.errors import InvalidInputError

_SECRET_KEY = re.compile(
    r"^headers?\.|auth|credential|key|password|sas|secret|token|account$", re.I
)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_ONLY_A_VARIABLE = re.compile(r"([A-Za-z]+ )?\$\{\w+\}")
_SECRET_IN_URL = re.compile(r"://[^/]*:[^/]*@|^https?://.*[?@]", re.I)

_remembered: dict[str, dict[str, str]] = {}


def check_address(what: str, text: str) -> None:
    if _SECRET_IN_URL.search(text):
        raise InvalidInputError(
            f"{what} holds a password or a query, which the registry would keep: "
            "give it as a setting that refers to an environment variable, as ${NAME}"
        )


def _is_secret(key: str, value: str) -> bool:
    return bool(_SECRET_KEY.search(key)) and not _ONLY_A_VARIABLE.fullmatch(value)


def public(settings: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in settings.items() if not _is_secret(key, value)}


def withhold(owner: str, settings: Mapping[str, str]) -> None:
    """Remembers the secrets among `settings`, for the copies of `owner` that a registry returns."""
    if secrets := {key: value for key, value in settings.items() if _is_secret(key, value)}:
        _remembered[owner] = secrets
        warnings.warn(
            f"the registry will not keep {', '.join(sorted(secrets))}, so other processes will "
            'lack them: refer to environment variables instead, as "${NAME}"',
            stacklevel=4,
        )


def resolve(owner: str, settings: Mapping[str, str]) -> dict[str, str]:
    """`settings` with their references filled in, and any secrets withheld from them."""

    def variable(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise InvalidInputError(f"the environment variable {found[1]} is not set")
        return os.environ[found[1]]

    filled = {key: _VARIABLE.sub(variable, value) for key, value in public(settings).items()}
    return _remembered.get(owner, {}) | dict(settings) | filled
