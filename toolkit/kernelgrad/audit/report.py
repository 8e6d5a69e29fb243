"""What an audit returns."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field

KINDS = (
    "wrong-value", "wrong-gradient", "zero-gradient", "non-finite", "wrong-subgradient", "writes-grad",
    "mutates-upstream", "mutates-input", "stale-state", "shared-state", "layout", "unsaved-input",
    "frozen-input", "unused-output", "wrong-second-derivative", "wrong-tangent", "error",
)  # fmt: skip


@dataclass(frozen=True)
class Finding:
    """One mistake: its `kind`, what was `seen`, the likely `cause` and the `repair`.

    `exception` is what the function raised, where it did.
    """

    kind: str
    seen: str
    cause: str = ""
    repair: str = ""
    exception: Exception | None = field(default=None, repr=False)
    pattern: str = field(default="", repr=False)
    """The way in which the elements are wrong, such as "doubled" or "tail"."""
    points: tuple[tuple[float, float, bool], ...] = field(default=(), repr=False)
    """Elements to plot: what was got, what is right, and whether they differ."""

    @property
    def is_guess(self) -> bool:
        """Whether `cause` only lists the usual ones, since nothing that was seen tells them apart."""
        return self.kind in ("zero-gradient", "non-finite") or self.pattern == "other"

    @property
    def paragraphs(self) -> list[str]:
        advice = {"Likely cause": self.cause, "Repair": self.repair}
        return [self.seen, *(f"{label}: {text}" for label, text in advice.items() if text)]

    @property
    def message(self) -> str:
        return "\n".join(self.paragraphs)

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


@dataclass(frozen=True, repr=False)
class Report:
    """The `findings` of an audit, and a sentence in `undecided` for each question that it left open."""

    findings: list[Finding]
    undecided: list[str]
    strict: bool = False

    @property
    def ok(self) -> bool:
        """Whether there is no finding. Unless the audit was `strict`, something may still be undecided."""
        return not self.findings and not (self.strict and self.undecided)

    def __bool__(self) -> bool:
        return self.ok

    def raise_if_failed(self) -> None:
        """Raise an AssertionError that holds this report, unless it is `ok`."""
        __tracebackhide__ = True  # pytest then points at the caller's line
        if not self.ok:
            raise AssertionError(str(self)) from next(
                (finding.exception for finding in self.findings if finding.exception), None
            )

    def headline(self) -> str:
        count = len(self.findings)
        found = f"{count or 'no'} finding{'' if count == 1 else 's'}"
        return f"Audit: {found}" + (f", {len(self.undecided)} undecided" if self.undecided else "")

    def __repr__(self) -> str:
        entries = [*map(str, self.findings), *(f"undecided: {note}" for note in self.undecided)]
        return "\n\n".join([self.headline(), *map(_wrapped, entries)])

    def _repr_html_(self) -> str | None:
        """Given None, a notebook shows the text."""
        return _html_renderer(self) if _html_renderer else None


_html_renderer: Callable[[Report], str | None] | None = None


def set_html_renderer(renderer: Callable[[Report], str | None]) -> None:
    """Have notebooks show every report as the HTML that `renderer` makes of it."""
    global _html_renderer
    _html_renderer = renderer


def _wrapped(entry: str) -> str:
    lines = (textwrap.fill(line, 100, break_on_hyphens=False) for line in entry.splitlines())
    return textwrap.indent("\n".join(lines), "  ").lstrip()
