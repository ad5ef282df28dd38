"""The settings by which a table asks every writer to clean up after it."""

from typing import Any, TypedDict

from pennon._arguments import at_least

_AUTOMATIC = "lance.auto_cleanup."


class AutoCleanupConfig(TypedDict):
    """Each commit whose version is a multiple of `interval` removes versions of that age."""

    interval: int
    older_than_seconds: int


def auto_cleanup_settings(config: AutoCleanupConfig) -> dict[str, str]:
    """The entries of a table's config that ask for it. What is left out is 20, and two weeks."""
    numbers: dict[str, Any] = {"interval": 20, "older_than_seconds": 14 * 24 * 60 * 60, **config}
    if len(numbers) > 2 or any(type(number) is not int for number in numbers.values()):
        raise TypeError(f"expected whole numbers for interval and older_than_seconds: {config!r}")
    at_least(0, **numbers)
    return {
        f"{_AUTOMATIC}interval": str(numbers["interval"]),
        f"{_AUTOMATIC}older_than": f"{numbers['older_than_seconds']}s",
    }


class AutoCleaning:
    """The part of `ds.optimize` that has every writer clean up as it commits."""

    _dataset: Any

    def enable_auto_cleanup(self, auto_cleanup_config: AutoCleanupConfig) -> None:
        """Takes the place of any schedule that the table had."""
        self._dataset.update_config(self._off() | auto_cleanup_settings(auto_cleanup_config))

    def disable_auto_cleanup(self) -> None:
        self._dataset.update_config(self._off())

    def _off(self) -> dict[str, str | None]:
        names = "interval older_than policy policy_interval keep_one.per_interval"
        return {_AUTOMATIC + name: None for name in [*names.split(), "keep_one.older_than"]}
