"""Writes the decks: reveal.js pages that open from disk, notebooks to present live, and PDFs."""

import html
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template
from urllib.parse import quote

import nbformat
from tqdm import tqdm

from ..notebook.cells import read_notebook
from ..notebook.files import require_folder, write_new, write_whole
from ..notebook.folders import LessonError, LessonFolder
from ._deck import Slide, make_deck
from ._live_deck import live_deck
from ._slide_html import code_styles, section
from ._source import read_cells
from .plans import Plan, arrange, own_plans

_THEME = Path(__file__).with_name("theme")
_VENDORED = Path(__file__).with_name("vendored")
_VENDORED_FILES = (
    "reveal.js/reveal.js",
    "reveal.js/reveal.css",
    "reveal.js/LICENSE",
    "stix-two-math/STIXTwoMath-Regular.woff2",
    "stix-two-math/OFL.txt",
)
_THEME_FILES = ("slides.css", "fit.js", "deck.js", "speaker.html")
_PDFS = {".pdf": "PDF", ".handout.pdf": "PDF without solutions"}
_BROWSERS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "C:/Program Files/Google/Chrome/Application/chrome.exe",
    "C:/Program Files (x86)/Microsoft/Edge/Application/msedge.exe",
)


@dataclass
class _Page:
    path: Path
    title: str
    sections: list[str]
    without_solutions: list[str]

    @classmethod
    def of(cls, path: Path, title: str, slides: Sequence[tuple[Slide, str]]) -> "_Page":
        sections = [
            section(slide, f"{footer} \u2003 {number} / {len(slides)}".strip())
            for number, (slide, footer) in enumerate(slides, 1)
        ]
        unsolved = [each for each, (slide, _) in zip(sections, slides, strict=True) if not slide.solves]
        return cls(path, title, sections, unsolved)

    def filled(self, template: str, sections: list[str], assets: str) -> bytes:
        return _fill(template, title=html.escape(self.title), slides="\n".join(sections), assets=assets)


def write_slides(
    lessons: Sequence[LessonFolder], out: Path, pdf: bool = False, plan: Plan | None = None
) -> list[str]:
    """Why any lesson's deck was left out. Figures come from the solved notebooks, so nothing is executed.

    With no `plan`, it also writes each of the course's plans that these lessons are enough for. A faulty
    plan raises, once the rest is written.
    """
    browser = find_browser() if pdf else None
    if pdf and browser is None:
        raise FileNotFoundError(
            "--pdf needs Chromium, Chrome or Edge. Put one on PATH, or name it in CHROMIUM."
        )
    require_folder(out)
    folders = {lesson.name: lesson for lesson in lessons}
    # A misspelt lesson is matched against every deck.
    wanted = plan.lessons if plan and plan.lessons <= folders.keys() else folders.keys()
    decks, pages, problems, faults = {}, [], [], []
    for name in tqdm([name for name in folders if name in wanted], desc="Decks", leave=False, disable=None):
        try:
            deck = make_deck(
                name, read_cells(folders[name].source), read_notebook(folders[name], solved=True)
            )
            page = _Page.of(out / f"{name}.html", folders[name].heading, [(each, "") for each in deck.slides])
        except LessonError as error:
            problems.append(str(error))
            continue
        if deck.slides:
            decks[name] = deck
            pages.append(page)
        else:
            tqdm.write(f"{name} has no cell that is tagged slide or slide-only, so it has no deck.")
    for each in [plan] if plan else [each for each in own_plans() if each.lessons <= decks.keys()]:
        try:
            path = out / "plans" / f"{each.file.stem}.html"
            pages.append(_Page.of(path, each.title, arrange(each, folders, decks)))
        except ValueError as error:
            faults.append(str(error))

    assets = _assets(out / "assets")
    pdfs = [page.path.with_suffix(suffix) for page in pages for suffix in _PDFS] if browser else []
    _require_ours(out, [out / "index.html", *(page.path for page in pages), *assets, *pdfs])
    try:
        for path, data in assets.items():
            write_whole(path, data)
        for page in pages:
            folder = "assets" if page.path.parent == out else "../assets"
            write_whole(page.path, page.filled("deck.html", page.sections, folder))
        for name, deck in decks.items():
            _write_unless_changed(out / f"{name}.deck.ipynb", nbformat.writes(live_deck(deck)))
        for page in tqdm(pages, desc="PDFs", leave=False, disable=None) if browser else []:
            for suffix, sections in zip(_PDFS, (page.sections, page.without_solutions), strict=True):
                document = page.filled("print.html", sections, "../assets")
                _print(str(browser), document, out, page.path.with_suffix(suffix))
    finally:
        write_whole(
            out / "index.html", _fill("index.html", plans=_list(out, "plans/*"), decks=_list(out, "*"))
        )
    if faults:
        raise ValueError("\n".join([*problems, *faults]))
    return problems


def find_browser() -> str | None:
    names = [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else _BROWSERS
    return next(filter(None, map(shutil.which, names)), None)


def _assets(folder: Path) -> dict[Path, bytes]:
    files = [*(_VENDORED / name for name in _VENDORED_FILES), *(_THEME / name for name in _THEME_FILES)]
    assets = {folder / file.name: file.read_bytes() for file in files}
    styles = [code_styles().encode(), (_THEME / "maths.css").read_bytes(), assets[folder / "slides.css"]]
    assets[folder / "slides.css"] = b"\n".join(styles)
    return assets


def _is_our_page(path: Path) -> bool:
    """Every release's pages have these two lines in their head."""
    if path.suffix != ".html" or not path.is_file():
        return False
    with path.open("rb") as page:
        head = page.read(4096)
    return b'<link rel="icon" href="data:,">' in head and b'assets/slides.css">' in head


def _require_ours(out: Path, paths: list[Path]) -> None:
    """A page says whether it is ours. Any other file is ours only if it has such a page beside it."""
    has_decks = any(map(_is_our_page, out.glob("*.html")))
    for path in filter(os.path.lexists, paths):
        if not (_is_our_page(path) if path.suffix == ".html" else has_decks):
            raise FileExistsError(
                f"{path} is not from this command, so nothing was written. Move it, or name another folder."
            )


def _list(out: Path, pattern: str) -> str:
    """Links to the decks and PDFs that are there, whichever run wrote them."""
    rows = []
    for path in filter(_is_our_page, sorted(out.glob(f"{pattern}.html"))):
        text = path.read_text("utf-8", "replace")
        if (title := re.search("(?s)<title>(.*?)</title>", text)) and (count := text.count("<section>")):
            link, *pdfs = (
                f'<a href="{quote(file.relative_to(out).as_posix())}">{words}</a>'
                for suffix, words in {".html": title[1], **_PDFS}.items()
                if (file := path.with_suffix(suffix)).exists()
            )
            rows.append(f"<li>{link} <small>{' · '.join([f'{count} slides', *pdfs])}</small></li>")
    return "\n".join(rows)


def _write_unless_changed(path: Path, text: str) -> None:
    if not write_new(path, text.encode()) and path.read_text("utf-8") != text:
        tqdm.write(f"Kept {path}, which differs from the course's. Delete it to get a new one.")


def _fill(template: str, **values: str) -> bytes:
    return Template((_THEME / template).read_text("utf-8")).substitute(values).encode()


def _print(browser: str, document: bytes, out: Path, pdf: Path) -> None:
    with tempfile.TemporaryDirectory(dir=out, ignore_cleanup_errors=True) as folder:
        scratch = Path(folder).resolve()
        (scratch / "print.html").write_bytes(document)
        flags = ["--headless", "--no-pdf-header-footer", f"--print-to-pdf={scratch / 'deck.pdf'}"]
        flags += [
            f"--user-data-dir={scratch / 'profile'}",
            "--no-first-run",
            "--disable-gpu",
            "--disable-quic",
        ]
        flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            flags.append("--no-sandbox")  # Chromium refuses to start as root without it.
        try:
            child = subprocess.run(
                [browser, *flags, (scratch / "print.html").as_uri()],
                capture_output=True,
                text=True,
                timeout=300,
            )
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"{browser} did not finish printing {pdf.name}.") from None
        if not (scratch / "deck.pdf").exists():
            raise OSError(f"{browser} did not print {pdf.name}:\n{child.stderr[-1000:]}")
        (scratch / "deck.pdf").replace(pdf)
