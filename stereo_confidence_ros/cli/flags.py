"""The pipeline's settings as command-line flags."""

from dataclasses import dataclass

from ..settings import Settings


@dataclass(frozen=True)
class SettingFlags(Settings):
    """How pairs are matched and which pixels are kept. Disparities are in pixels of the input."""

    def __post_init__(self) -> None:
        """Checking waits for `checked`, because the parser would turn its one line into a page."""

    def checked(self) -> Settings:
        return Settings(**vars(self))
