"""`course new`: a small working lesson to start from."""

import json
import re
from pathlib import Path
from string import Template

from course_lib.catalogue.finding import all_lessons
from course_lib.catalogue.folders import LessonError, require_lesson_name

from ..files import require_folder, write_new

_TEMPLATES = Path(__file__).with_name("new_lesson")


def write_new_lesson(folder: Path) -> None:
    require_lesson_name(folder)
    require_folder(folder)
    if folder.exists() and any(not each.name.startswith(".") for each in folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty, and nothing was written. Name a new folder.")
    if namesake := all_lessons().lessons.get(folder.name):
        raise LessonError(
            f"There is already a lesson {folder.name}, in {namesake.path}. Choose another name."
        )
    words = re.sub(r"[_-]+", " ", re.sub(r"^\d+[_-]+(?=[^\W_])", "", folder.name)).strip()
    title = words[0].upper() + words[1:]
    values = {"name": folder.name, "title": title, "quoted_title": json.dumps(title, ensure_ascii=False)}
    for template in _TEMPLATES.glob("*.template"):
        text = Template(template.read_text("utf-8")).safe_substitute(values)
        write_new(folder / template.stem, text.encode())
