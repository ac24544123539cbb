"""Named sums."""

from collections import defaultdict
from collections.abc import Mapping


class Tally(defaultdict[str, float]):
    def __init__(self, *parts: Mapping[str, float]) -> None:
        super().__init__(float)
        for part in parts:
            self.add(part)

    def add(self, sums: Mapping[str, float], prefix: str = "") -> None:
        for name, value in sums.items():
            self[prefix + name] += value

    def under(self, prefix: str) -> "Tally":
        return Tally({k.removeprefix(prefix): v for k, v in self.items() if k.startswith(prefix)})

    def ratio(self, part: str, whole: str, scale: float = 1) -> float | None:
        """None where there was nothing to count."""
        return scale * self.get(part, 0) / self[whole] if self.get(whole) else None

    def __reduce__(self) -> tuple[type, tuple[dict[str, float]]]:
        return type(self), (dict(self),)
