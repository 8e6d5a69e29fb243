"""The cell that closes each of the course's own notebooks: its terms, and links to its neighbours."""

import re
from typing import Any

import nbformat

from course_lib.catalogue.finding import CHECKOUT, own_lessons
from course_lib.catalogue.folders import LessonFolder

FOOTER_ID = "footer"
_METADATA = {
    "nbgrader": {
        "grade": False,
        "grade_id": FOOTER_ID,
        "locked": True,
        "schema_version": 3,
        "solution": False,
        "task": False,
    }
}


def footer_cells(lesson: LessonFolder, cells: list[Any]) -> list[Any]:
    """One cell, or none for a lesson from outside, which has no place in the course's order."""
    if lesson.notebooks_root != CHECKOUT:
        return []
    prose = " ".join(" ".join(cell.source.split()) for cell in cells if cell.cell_type == "markdown")
    text = f"{_terms_in(prose)}\n\n---\n\n{_links(lesson)}"
    return [nbformat.v4.new_markdown_cell(text, id=FOOTER_ID, metadata=_METADATA)]


def _terms_in(prose: str) -> str:
    glossary = (CHECKOUT / "docs" / "glossary.md").read_text("utf-8")
    _heading, *rows = re.findall(r"^\| (.+?) \| (.+) \|$", glossary, re.MULTILINE)
    used = [
        f"- **{term}.** {meaning}"
        for term, meaning in rows
        if re.search(rf"\b{term}(e?[sd])?\b", prose, re.I)
    ]
    return "\n".join(
        ["<details><summary><b>Glossary: the terms in this lesson</b></summary>", "", *used, "", "</details>"]
    )


def _links(lesson: LessonFolder) -> str:
    lessons = list(own_lessons().lessons.values())
    place = [each.name for each in lessons].index(lesson.name)
    links = []
    if place > 0:
        links.append(f"Previous: {_link(lessons[place - 1])}")
    if place + 1 < len(lessons):
        links.append(f"Next: {_link(lessons[place + 1])}")
    return " · ".join(links)


def _link(lesson: LessonFolder) -> str:
    return f"[{lesson.heading}]({lesson.name}.ipynb)"
