"""results.json, which Gradescope's autograder reads for the one submission that it has run."""

import json

from course_lib.catalogue.finding import Catalogue

from ..results import total
from ..students import Student


def results_json(student: Student, catalogue: Catalogue) -> bytes:
    lessons = {result.lesson: catalogue.lessons[result.lesson] for result in student.results if result.lesson}
    tests = []
    for result in filter(lambda result: result.lesson, student.results):
        lesson = lessons[result.lesson]
        rows = [(lesson.exercises[m.exercise].title, m.score or 0, m.points, m.message) for m in result.marks]
        for title, score, points, output in rows or [("every exercise", 0, result.max_score, result.status)]:
            tests.append(
                {"name": f"{lesson.heading}: {title}", "score": score, "max_score": points, "output": output}
            )
        if result.adjustment:
            difference = total([result.adjustment.score, -(result.exercises_score or 0)])
            output = result.adjustment.words(result.exercises_score)
            tests.append(
                {
                    "name": f"{lesson.heading}: adjustment",
                    "score": difference,
                    "max_score": 0,
                    "output": output,
                }
            )
    # Feedback on each resubmission would give the hidden cases away.
    has_secrets = any(lesson.hidden_cases() for lesson in lessons.values())
    results = {
        "score": student.score,
        "output": "\n".join(f"{result.lesson or result.file}: {result.status}" for result in student.results),
        "visibility": "after_published" if has_secrets else "visible",
        "tests": tests,
    }
    return json.dumps(results, indent=1).encode()
