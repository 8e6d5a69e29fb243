"""Students' names as names of files."""

import hashlib
import re
from collections import Counter


def file_names(students: list[str]) -> dict[str, str]:
    """For each, a name that is valid and distinct on every file system."""
    alike = Counter(student.casefold() for student in students)
    files = {}
    for student in students:
        name = re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$', "_", student)[:50]
        is_reserved = re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)\d|", name)
        if name != student or alike[student.casefold()] > 1 or is_reserved:
            name += "-" + hashlib.sha256(student.encode()).hexdigest()[:8]
        files[student] = name
    return files
