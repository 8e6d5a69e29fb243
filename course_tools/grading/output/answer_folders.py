"""answers/, with a folder for each student, for JPlag or Dolos to compare."""

from ..marking.answers import answer_files
from ..students import Student
from .file_names import file_names


def answer_folders(students: list[Student]) -> dict[str, bytes]:
    """A group has one folder, or its members would be found to have copied from each other."""
    authors: dict[str, Student] = {}
    taken = {student.name for student in students}
    for student in students:
        if not student.group:
            authors[student.name] = student
        else:
            authors.setdefault(
                f"{student.group} (group)" if student.group in taken else student.group, student
            )
    files = {}
    for author, folder in file_names(list(authors)).items():
        for result in authors[author].results:
            for exercise, answers in result.answers.items():
                for name, data in answer_files(exercise, answers).items():
                    files[f"answers/{folder}/{result.lesson}/{name}"] = data
    return files
