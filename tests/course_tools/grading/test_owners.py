"""The rule that finds a submission's owner."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.classroom import LESSON, SECOND, enrolled

NAMES = "Last Name,First Name,Login,SID\nAlpha,Student,salpha,1001\nBeta,Student,sbeta,1159\n"
SECTIONS = "name,section\nStudent A,Morning\nStudent A,Evening\nStudent B,Evening\n"
TEAMS = (
    'Identifier,"Full name",Status,Group,Grade,"Maximum Grade","Last modified (grade)"\n'
    "Participant 70,Student A,,Red,,10,-\nParticipant 69,Student B,,Red,,10,-\nParticipant 71,Student C,,Blue,,10,-\n"
)
NOBODY = ()


def owners(folder, roster_text, *downloads):
    """For each notebook, the places in the roster of those who get its mark."""
    students, roster = enrolled(folder, downloads, roster_text)
    places = {}
    for student in students:
        for each in student.work:
            places.setdefault(each.file.name, set()).update(
                [roster.rows.index(student.row)] if student.row else []
            )
    return [tuple(sorted(places[path])) for paths in downloads for path in paths if path.endswith(".ipynb")]


def brightspace(name, time="1159 PM", user=51234):
    return f"{user}-9876 - {name} - Oct 1, 2026 {time}"


CASES = {
    "Brightspace": (
        NAMES,
        {
            f"{brightspace('Student Alpha')}/x.ipynb": 0,
            f"{brightspace('Student Beta')}/x.ipynb": 1,
            "index.html": None,
        },
    ),
    "two tries in Brightspace": (
        NAMES,
        {f"{brightspace('Student Alpha', time)}/x.ipynb": 0 for time in ("905 AM", "906 AM")},
    ),
    "ILIAS": (NAMES, {"HW/Alpha_Student_salpha_77/x.ipynb": 0, "HW/Beta_Student_sbeta_78/x.ipynb": 1}),
    "namesakes in ILIAS": (
        "name,login\nStudent Alpha,sa1\nStudent Alpha,sa2\n",
        {"Alpha_Student_sa2_77/x.ipynb": 1, "Alpha_Student_sa1_78/x.ipynb": 0},
    ),
    "names in files' names": (NAMES, {"hw/salpha_week1.ipynb": 0, "hw/week1 (BETA).ipynb": 1}),
    "a word that only starts with a name": ("username\nal\n", {"alpha.ipynb": NOBODY, "al_1.ipynb": 0}),
    "the longest match": ("name\nAlpha\nAlpha Beta\n", {"Alpha Beta 1.ipynb": 1, "Alpha 1.ipynb": 0}),
    "a tie": ("username\nalpha\ngamma\n", {"alpha_and_gamma.ipynb": NOBODY}),
    "any column whose values differ": (
        "name,GitHub\nA,octo\nB,cat\n",
        {"hw-octo/x.ipynb": 0, "hw-cat/x.ipynb": 1},
    ),
    "marks and running numbers": (
        "#,name,Quiz,Midterm,x\n1,Student A,85,1850,70\n2,Student B,90,1905,75\n",
        {f"{number}.ipynb": NOBODY for number in (1, 85, 1850, 70)},
    ),
    "a date is no id": ("id\n1001\n1002\n", {"work-2026-10-01.ipynb": NOBODY, "x_1002.ipynb": 1}),
    "ids after a spreadsheet": ("id\n1234.0\n5678\n", {"1234.ipynb": 0, "005678.ipynb": 1}),
    "an address": ("email\ns.alpha@example.edu\ns.beta@example.edu\n", {"S.Beta hw.ipynb": 1}),
    "accents": (
        "name\nÉlève A\nEleve A\nÉlève B\n",
        {"Élève A.ipynb": 0, "Eleve A.ipynb": 1, "eleve_b.ipynb": 2},
    ),
    "a lesson's name is nobody's": (
        "username\nreverse\nsb\n",
        {f"sb/{LESSON}.ipynb": 1, f"z/{LESSON}.ipynb": NOBODY},
    ),
    "namesakes in sections": (
        SECTIONS,
        {"Evening/Student A/x.ipynb": 1, "Evening/Student B/x.ipynb": 2, "morning/Student A/x.ipynb": 0},
    ),
    "numbered sections": (
        "name,section\nStudent A,2\nStudent A,1\n",
        {"section1/Student A.ipynb": 1, "section2/Student A.ipynb": 0, "section2/stranger.ipynb": NOBODY},
    ),
    "sections that the roster lacks": (SECTIONS, {"a/Student A.ipynb": NOBODY, "b/Student A.ipynb": NOBODY}),
    "a namesake's id on the file": ("name,id\nA B,1001\nA B,1002\n", {"A B/1002.ipynb": 1}),
    "a late zip with one student": (NAMES, {"late/extension/Student Beta/x.ipynb": 1}),
    "a folder is its owner's": (
        NAMES,
        {"salpha/with sbeta.ipynb": 0, "salpha/x.ipynb": 0, "sbeta/x.ipynb": 1},
    ),
    "a section that is called after a student": (
        "username\nalpha\nbeta\ngamma\n",
        {"gamma hall/alpha.ipynb": 0, "gamma hall/beta.ipynb": 1},
    ),
    "a folder and its file disagree": (NAMES, {"late via salpha/sbeta.ipynb": NOBODY}),
    "a stranger who shares a family name": (
        NAMES,
        {
            f"{brightspace('Student Alpha')}/x.ipynb": 0,
            f"{brightspace('Other Beta', '9 AM')}/x.ipynb": NOBODY,
        },
    ),
    "a stranger's file named after a student": (
        NAMES,
        {"alphastudent_11_901_x.ipynb": 0, "stranger_12_902_Student Alpha.ipynb": NOBODY},
    ),
    "two senders and one row": (
        NAMES,
        {"alphastudent_11_901_x.ipynb": NOBODY, "alphastudent_12_902_x.ipynb": NOBODY},
    ),
    "Moodle's number is in no other list": (NAMES, {"Stranger_1001_assignsubmission_file/x.ipynb": NOBODY}),
    "Moodle's groups": (
        TEAMS,
        {"Red_71_assignsubmission_file/x.ipynb": (0, 1), "Blue_70_assignsubmission_file/x.ipynb": 2},
    ),
    "a Moodle group that the worksheet lacks": (TEAMS, {"Green_71_assignsubmission_file/x.ipynb": NOBODY}),
    "a Moodle group, and a worksheet with none": (
        TEAMS.replace("Group", "Other"),
        {"Team Red_71_assignsubmission_file/x.ipynb": NOBODY},
    ),
    "a member's folder in Moodle": (TEAMS, {"Red-Student B_69_assignsubmission_file/x.ipynb": (0, 1)}),
    "groups in a class list": (
        "name,Group\nStudent A,7\nStudent B,7\nStudent C,Owls\nStudent D,Owls\nStudent E,\nStudent F,-\n",
        {"Group 7 hw.ipynb": (0, 1), "Student C and Student D.ipynb": (2, 3), "Student E 7.ipynb": 4},
    ),
    "Brightspace's numbers and dates are nobody's": (
        "name,id,login\nLi Wu,70001,lw\nStudent B,51234,oct\nStudent C,1159,sc\n",
        {f"{brightspace('Li Wu')}/x.ipynb": 0, f"{brightspace('A Stranger', user=7)}/x.ipynb": NOBODY},
    ),
    "namesakes in Brightspace, and one row": (
        NAMES,
        {f"{brightspace('Student Alpha', user=user)}/x.ipynb": NOBODY for user in (7, 8)},
    ),
    "namesakes in Brightspace, told apart by hand": (
        f'name,Alias\nStudent A,"{brightspace("Student A", user=801)}"\nStudent A,702\n',
        {f"{brightspace('Student A', user=user)}/x.ipynb": place for place, user in enumerate((801, 702))},
    ),
    "an alias with the file's ending": ("name,Alias\nStudent A,sums.ipynb\n", {"sums.ipynb": 0}),
    "strangers in a section that is called after a student": (
        "username\nalpha\n",
        {"alpha hall/alpha.ipynb": 0, "alpha hall/stranger.ipynb": NOBODY},
    ),
    "a number after a login": (
        "login\njo\njo1\njo2\nal2\n",
        {"jo (1).ipynb": 0, "jo_2.ipynb": 0, "jo2_1.ipynb": 2, "al_2.ipynb": 3},
    ),
    "a year beside a name": ("login,id\nbo,2025\nal,2026\n", {"bo_fall_2026.ipynb": 0, "2026_hw.ipynb": 1}),
    "a homework's number is no section": (
        "name,section\nStudent A,1\nStudent A,2\n",
        {"hw2/am/Student A.ipynb": NOBODY, "hw2/cs-001/Student A (2).ipynb": 0},
    ),
    "a column of partners": (
        'name,Partner\nStudent A,"B, Student"\nStudent B,Student A\n',
        {"Student A.ipynb": 0, "Student B.ipynb": 1},
    ),
    "half of a name": (
        NAMES,
        {
            "alpha_sums.ipynb": 0,
            "sums beta v2.ipynb": 1,
            "Other Beta_7_assignsubmission_file/x.ipynb": NOBODY,
        },
    ),
    "a lone stranger who shares a family name": (NAMES, {"Beta_Other_obeta_79/x.ipynb": NOBODY}),
    "one student's folder with another's name on the file": (NAMES, {"salpha/sbeta.ipynb": NOBODY}),
    "an id and a name with no space between": (
        "name,id\n学生,20260001\n学生甲,20260002\n",
        {"20260001学生.ipynb": 0, "学生甲hw2.ipynb": 1},
    ),
    "letters with a stroke": ("name\nØ Słuchacz\n", {"o_sluchacz.ipynb": 0}),
    "a namesake whose Canvas id is not in the export": (
        'Student,ID,Section\nPoints Possible,,\n"A, Student",11,\n',
        {"astudent_99_901_x.ipynb": NOBODY, "Student_A_2026_10_12.ipynb": 0},
    ),
    "a namesake whose Moodle number is not in the worksheet": (
        TEAMS.replace("Group", "Other"),
        {
            "Student A_99_assignsubmission_file/x.ipynb": NOBODY,
            "Student B_69_assignsubmission_file/x.ipynb": 1,
        },
    ),
    "values that make no group": (
        "name,Group\nStudent A,1.1\nStudent B,11\nStudent C,Individual\nStudent D,Individual\n",
        {"Student A.ipynb": 0, "Student C.ipynb": 2},
    ),
    "a Canvas id that a spreadsheet made decimal": (
        "Student,ID,Section\nStudent A,12.0,\nStudent B,120,\n",
        {"nickname_12_901_x.ipynb": 0},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_who_gets_the_mark(tmp_path, case):
    roster, files = CASES[case]
    wanted = [
        (places,) if isinstance(places, int) else places for places in files.values() if places is not None
    ]
    assert owners(tmp_path, roster, list(files)) == wanted


def test_work_with_no_owner_is_never_merged(tmp_path):
    downloads = [
        ["a/Student A.ipynb", "b/Student A.ipynb", "c/one/x.ipynb", "c/two/x.ipynb"],
        ["a/Student A.ipynb"],
    ]
    students, _ = enrolled(tmp_path, downloads, SECTIONS)
    assert [len(each.work) for each in students if each.flag] == [1] * 5
    assert len({each.name for each in students}) == len(students)


_WORD = st.text("abcdefghéß学", min_size=2, max_size=6)
_FORMS = [
    "{given} {family}.ipynb",
    "5123-98 - {given} {family} - Oct 1, 2026 905 AM/x.ipynb",
    "Unit 1/{family}_{given}_{login}_77/x.ipynb",
    "hw/{login}_week1.ipynb",
    "{family}{given}_{place}1_90{place}_x.ipynb",
    "{given} {family}_{place}1_assignsubmission_file/x.ipynb",
    "HW 1_{login}_attempt_2026-10-01-12-00-00_x.ipynb",
]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(_WORD, _WORD), min_size=1, max_size=6), st.sampled_from(_FORMS), st.data())
def test_work_goes_to_its_author_or_to_nobody(tmp_path_factory, names, form, data):
    roster = "first name,last name,login\n" + "".join(f"{g},{f},u{n}\n" for n, (g, f) in enumerate(names))
    present = data.draw(st.lists(st.sampled_from(range(len(names))), min_size=1, unique=True))
    paths = [
        f"in{n}x/" + form.format(given=names[n][0], family=names[n][1], login=f"u{n}", place=n + 1)
        for n in present
    ]
    found = owners(tmp_path_factory.mktemp("class"), roster, paths)
    has_no_namesakes = len(
        {"".join(sorted("".join(name).casefold().replace("é", "e"))) for name in names}
    ) == len(names)
    for author, places in zip(present, found, strict=True):
        assert places in ([(author,)] if has_no_namesakes else [(author,), NOBODY])


@pytest.mark.parametrize(
    ("downloads", "students"),
    [
        ([["hw/alpha_week1.ipynb", "hw/beta_week1.ipynb"]], ["alpha_week1", "beta_week1"]),
        ([["hw/student_1.ipynb", "hw/student_2.ipynb"]], ["student_1", "student_2"]),
        ([["hw/1001.ipynb", "hw/1002.ipynb"]], ["1001", "1002"]),
        ([["hw/11.ipynb", "hw/12.ipynb"]], ["11", "12"]),
        ([["hw/a.ipynb", "hw/b.ipynb"]], ["a", "b"]),
        ([["hw_1_2_alpha.ipynb", "hw_1_2_beta.ipynb"]], ["hw_1_2_alpha", "hw_1_2_beta"]),
        ([["hw_2026_10_alpha.ipynb", "hw_2026_11_beta.ipynb"]], ["hw_2026_10_alpha", "hw_2026_11_beta"]),
        ([["alpha/x.ipynb", "beta/x.ipynb", "late/gamma/x.ipynb"]], ["alpha", "beta", "gamma"]),
        ([[f"{brightspace('Student A', time)}/x.ipynb" for time in ("905 AM", "906 AM")]], ["Student A"]),
        ([["late/gamma/x.ipynb"], ["alpha/x.ipynb", "beta/x.ipynb"]], ["alpha", "beta", "gamma"]),
        ([["alpha/x.ipynb", "beta/x.ipynb"], ["extension/beta.ipynb"]], ["alpha", "beta"]),
        (
            [["alpha/mine.ipynb", "alpha/mine-Copy1.ipynb", "alpha/mine (2).ipynb", "beta/x.ipynb"]],
            ["alpha", "beta"],
        ),
        ([[f"alpha/{LESSON}.ipynb", f"alpha/{SECOND}.ipynb"]], ["alpha"]),
        ([["am/a_11_901_x.ipynb", "am/b_12_902_x.ipynb", "pm/c_13_903_x.ipynb"]], ["a", "b", "c"]),
    ],
)
def test_the_students_of_a_class_with_no_roster(tmp_path, downloads, students):
    assert [each.name for each in enrolled(tmp_path, downloads)[0]] == students


@pytest.mark.parametrize(
    ("paths", "roster", "cause"),
    [
        (
            ["am/alpha/x.ipynb", "am/beta/x.ipynb", "pm/gamma/x.ipynb"],
            None,
            "folder am could be .* a section",
        ),
        (["hw/am/alpha.ipynb", "hw/am/beta.ipynb", "hw/pm/alpha.ipynb"], None, "folder hw/am could be"),
        (["am/a.ipynb", "am/b.ipynb", "pm/c.ipynb", "pm/d.ipynb"], None, "folder am could be"),
        (["am/11.ipynb", "am/12.ipynb", "pm/13.ipynb", "pm/14.ipynb"], None, "folder am could be"),
        (["f.ipynb", "hw/a/x.ipynb", "hw/b/x.ipynb"], None, "folder hw could be .* --roster"),
        (
            ["e/submission_11/x.ipynb", "e/submission_12/x.ipynb", "e/submission_metadata.yml"],
            None,
            "Gradescope",
        ),
        (
            ["e/submission_1001/x.ipynb", "e/submission_12/x.ipynb", "e/submission_metadata.yml"],
            NAMES,
            "Gradescope",
        ),
        (["e/submission_1001/x.ipynb", "e/submission_metadata.yml"], NAMES, "Gradescope"),
    ],
)
def test_a_doubtful_layout_stops_with_its_cause(tmp_path, paths, roster, cause):
    with pytest.raises(ValueError, match=cause):
        enrolled(tmp_path, [paths], roster)
