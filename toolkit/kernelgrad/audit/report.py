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
    """One mistake that an audit found.

    Attributes:
        kind: A short name for the mistake, such as `"wrong-gradient"` or `"layout"`.
        seen: What the audit observed.
        cause: The likely cause, or an empty string.
        repair: What to do about it, or an empty string.
        exception: What the audited function raised, or None.

    Example:
        >>> import torch
        >>> from kernelgrad import audit
        >>> x = torch.linspace(1, 2, 100, requires_grad=True)
        >>> (finding,) = audit(lambda x: x.detach().sin(), x).findings
        >>> finding.kind
        'zero-gradient'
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
        """What was seen, and then the cause and the repair with their labels."""
        advice = {"Likely cause": self.cause, "Repair": self.repair}
        return [self.seen, *(f"{label}: {text}" for label, text in advice.items() if text)]

    @property
    def message(self) -> str:
        """The `paragraphs` as one text."""
        return "\n".join(self.paragraphs)

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


@dataclass(frozen=True)
class Unchecked:
    """A question of which no part could be checked. Unlike one that is only undecided, it is never a pass."""

    text: str


@dataclass(frozen=True, repr=False)
class Report:
    """What an audit returns. It is true when it is `ok`, and prints as text that explains each finding.

    Attributes:
        findings: A list with a `Finding` for each mistake.
        undecided: A list with a sentence for each question that the audit left open.
        strict: Whether anything undecided makes the report not `ok`.
        unchecked: Those of the `undecided` sentences that say that nothing could be checked, as at a jump.
            Any one of them makes the report not `ok`.

    Example:
        >>> import torch
        >>> from kernelgrad import audit
        >>> report = audit(torch.sin, torch.linspace(1, 2, 100, requires_grad=True))
        >>> report.ok, report.findings, report.undecided
        (True, [], [])
        >>> report.raise_if_failed()
    """

    findings: list[Finding]
    undecided: list[str]
    strict: bool = False
    unchecked: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether there is no finding and nothing is `unchecked`. With `strict`, nothing may be undecided."""
        if self.findings or self.unchecked:
            return False
        return not (self.strict and self.undecided)

    def __bool__(self) -> bool:
        return self.ok

    def raise_if_failed(self) -> None:
        """Raise an AssertionError that holds this report, unless it is `ok`."""
        __tracebackhide__ = True  # pytest then points at the caller's line
        if not self.ok:
            exceptions = (finding.exception for finding in self.findings if finding.exception)
            raise AssertionError(str(self)) from next(exceptions, None)

    def headline(self) -> str:
        """The report's first line, such as "Audit: 2 findings, 1 undecided"."""
        count = len(self.findings)
        found = "1 finding" if count == 1 else f"{count or 'no'} findings"
        if self.undecided:
            return f"Audit: {found}, {len(self.undecided)} undecided"
        return f"Audit: {found}"

    def __repr__(self) -> str:
        entries = [str(finding) for finding in self.findings]
        for note in self.undecided:
            label = "undecided, and so not ok" if note in self.unchecked else "undecided"
            entries.append(f"{label}: {note}")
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
