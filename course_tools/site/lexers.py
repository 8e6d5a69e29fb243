"""Highlighting for Slang, which Pygments lacks, and for a cell, which is Slang or Python."""

from collections.abc import Iterator
from typing import Any

from pygments.lexer import Lexer, inherit, words
from pygments.lexers.graphics import HLSLShaderLexer
from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Punctuation, Token

_KEYWORDS = ("extension", "func", "import", "let", "no_diff", "var", "bwd_diff", "fwd_diff", "typealias")


class SlangLexer(HLSLShaderLexer):
    tokens = {
        "root": [
            (r"%%slang.*", Comment.Preproc),
            (r"(?<![\w\])])\[[A-Z]\w*(\([^]\n]*\))?\]", Name.Decorator),
            (words(_KEYWORDS, suffix=r"\b"), Keyword),
            (r"(Diff)?TensorView\b|DifferentialPair\b", Keyword.Type),
            inherit,
            (r".", Punctuation),
        ]
    }


class CellLexer(Lexer):
    def get_tokens_unprocessed(self, text: str) -> Iterator[tuple[int, Any, str]]:
        lexer = SlangLexer() if text.startswith("%%slang") else PythonLexer()
        for place, kind, value in lexer.get_tokens_unprocessed(text):
            # IPython's `!` and `?` are no mistakes.
            yield place, Token.Operator if kind is Token.Error else kind, value
