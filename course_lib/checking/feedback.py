"""How a check, a hint and the progress table read, as text and as HTML."""

import html
from collections.abc import Iterator, Mapping, Sequence

from ..display.comparison import comparison_html
from ..display.panel import panel, prose
from ..record.standing import Standing
from ..record.status import Status
from .audit_report import finding_html
from .judging import Verdict
from .showing import ShownOnce

_TONES = {
    Status.PASSED: "good",
    Status.FAILED: "bad",
    Status.NOT_ATTEMPTED: "idle",
    Status.UNAVAILABLE: "open",
}
_MARKS: dict[Status | None, str] = {Status.PASSED: "✓", Status.FAILED: "✗"}


class CheckResult(ShownOnce):
    """What `check` returns. It is true if the answer passed.

    Attributes:
        passed: Whether the answer was right on every input that was tried.
        message: The exercise's id, its status and the reason, as plain text.
    """

    def __init__(self, exercise_id: str, verdict: Verdict) -> None:
        self._id = exercise_id
        self._verdict = verdict
        self.passed = verdict.status == Status.PASSED
        self.message = f"{exercise_id}: {verdict.status}\n{verdict.text}"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.message

    def _repr_html_(self) -> str:
        status, mistake = self._verdict.status, self._verdict.mistake
        body = "".join(map(finding_html, mistake.findings)) if mistake else ""
        if words := str(mistake or self._verdict.remark):
            body += prose(words)
        if mistake and mistake.compared:
            body += comparison_html(*mistake.compared)
        if status in (Status.FAILED, Status.NOT_ATTEMPTED):
            body += prose(f'For a nudge, run `hint("{self._id}")` in a new cell.')
        return panel(_TONES[status], f"{_MARKS.get(status, '○')} {self._id}: {status}", body)


class Hints(ShownOnce):
    def __init__(self, exercise_id: str, steps: Sequence[str], closing: str) -> None:
        self._title = f"Hints for {exercise_id}"
        self._lines = [f"{number}. {step}" for number, step in enumerate(steps, 1)]
        self._lines.append(closing)

    def __repr__(self) -> str:
        return "\n".join([self._title, *self._lines])

    def _repr_html_(self) -> str:
        return panel("note", self._title, "".join(map(prose, self._lines)))


class Progress(Mapping[str, bool]):
    """From each exercise's id to whether its latest check passed."""

    def __init__(
        self, titles_and_statuses: dict[str, tuple[str, Status | None]], notes: Sequence[str]
    ) -> None:
        self._rows = titles_and_statuses
        self._notes = [note for note in notes if note]

    def __getitem__(self, exercise_id: str) -> bool:
        _title, status = self._rows[exercise_id]
        return status == Status.PASSED

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def _summary(self) -> str:
        return f"{sum(self.values())} of {len(self)} exercises pass"

    def _table(self) -> list[tuple[str, ...]]:
        return [
            (_MARKS.get(status, "○"), exercise_id, title, status or "not checked yet")
            for exercise_id, (title, status) in self._rows.items()
        ]

    def _lines(self) -> list[str]:
        return [f"{key}: {status}" for _, key, _, status in self._table()]

    def __repr__(self) -> str:
        return "\n".join([self._summary(), *self._lines(), *self._notes])

    def _repr_html_(self) -> str:
        cells = "".join(f"<span>{html.escape(cell)}</span>" for row in self._table() for cell in row)
        grid = "display:grid;grid-template-columns:repeat(4,auto);gap:0.1em 1.2em;justify-content:start"
        tone = "good" if all(self.values()) else "note"
        body = f'<div style="{grid};margin-top:0.3em">{cells}</div>' + "".join(map(prose, self._notes))
        return panel(tone, self._summary(), body)


class CourseProgress(Progress):
    """The same mapping for every lesson's exercises, shown with a row for each lesson."""

    def __init__(self, standing: Standing, problem: str) -> None:
        self._standing = standing
        rows: dict[str, tuple[str, Status | None]] = {}
        for name, lesson in standing.lessons.items():
            for exercise in lesson.exercises.values():
                rows.setdefault(exercise.id, (exercise.title, standing.statuses.get((name, exercise.id))))
        if upcoming := standing.next_lesson():
            advice = f"Next: {upcoming}.ipynb, from the exercise {standing.remaining(upcoming)[0]}."
        else:
            advice = "You have passed every exercise that this machine can check."
        super().__init__(rows, [advice, problem])

    def _summary(self) -> str:
        # Counted by lesson, since two lessons may share an id.
        lessons = self._standing.lessons
        total = sum(len(lesson.exercises) for lesson in lessons.values())
        return f"{sum(map(self._standing.passes, lessons))} of {total} exercises pass"

    def _table(self) -> list[tuple[str, ...]]:
        upcoming = self._standing.next_lesson()
        rows: list[tuple[str, ...]] = []
        for name, lesson in self._standing.lessons.items():
            if name == upcoming:
                mark, state = "○", "next"
            elif self._standing.is_finished(name):
                mark, state = "✓", "done"
            else:
                mark, state = "○", ""
            count = f"{self._standing.passes(name)} of {len(lesson.exercises)}"
            rows.append((mark, lesson.heading, count, state))
        return rows

    def _lines(self) -> list[str]:
        table = self._table()
        width = max(len(heading) for _, heading, _, _ in table)
        return [f"{heading:<{width}}  {count}  {state}".rstrip() for _, heading, count, state in table]
