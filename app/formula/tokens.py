"""The tokenizer for formulas and expressions."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from app.data.names import quote
from app.errors import InvalidError
from app.formula.expressions import IDENTIFIER_PATTERN

MAX_DEPTH = 30

_TOKEN_PATTERN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
       | (?P<name>(?:\w+::)?{IDENTIFIER_PATTERN})
       | `(?P<backticked>(?:[^`\\]|\\.)*)`
       | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
       | (?P<symbol>\*\*|%in%|[=!<>]=|&&|\|\||[-+*/:^~(),=.<>&|!\[\]])
       | (?P<space>\s+)""",
    re.VERBOSE | re.DOTALL,
)
_SYMBOL_ALIASES = {"**": "^", "&&": "&", "||": "|"}
_CONDITION_HINT = " Put a condition inside I(), as in I(x >= 10)."
_UNEXPECTED_TOKEN_HINTS = {
    "name": " Put a name with spaces or signs in `backticks`.",
    "[": " Put a name with spaces or signs in `backticks`.",
    "=": " To compare, write ==.",
    "|": " There are no random effects: for a level for each g, write y ~ x | g.",
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">=", "&", "!"], _CONDITION_HINT),
}


class Token(NamedTuple):
    """A token at a 1-based character `position`. A symbol's `kind` is the symbol itself."""

    kind: str
    text: str
    position: int

    def is_name(self, text: str) -> bool:
        """Return whether this token is the unquoted identifier `text`."""
        return self.kind == "name" and self.text == text


class TokenStream:
    """A lazy stream of tokens with one token of lookahead, `next`.

    `subject` describes the text in error messages.
    """

    def __init__(self, text: str, subject: str = "the formula") -> None:
        self.subject = subject
        self._remaining_tokens = self._tokenize(text)
        self._depth = 0
        self.next = next(self._remaining_tokens)

    def build_error(
        self, reason: str, position: int | None = None, code: str = "invalid_formula"
    ) -> InvalidError:
        """Build the error for `position`, which defaults to that of the next token."""
        position = position or self.next.position
        return InvalidError(code, f"In {self.subject}, at position {position}: {reason}")

    def consume(self) -> Token:
        """Return the next token and advance. The end token repeats indefinitely."""
        token = self.next
        self.next = next(self._remaining_tokens, token)
        return token

    def accept(self, *kinds: str) -> Token | None:
        """Consume the next token if it is of one of `kinds`, or else return None."""
        return self.consume() if self.next.kind in kinds else None

    def require(self, expected: str, *kinds: str) -> Token:
        """Consume a token of one of `kinds`, or raise an error that names what was `expected`."""
        if token := self.accept(*kinds):
            return token
        actual = "the end" if self.next.kind == "end" else quote(self.next.text)
        hint = _UNEXPECTED_TOKEN_HINTS.get(self.next.kind, "")
        raise self.build_error(f"expected {expected}, but found {actual}.{hint}")

    @contextmanager
    def limit_nesting(self) -> Iterator[None]:
        """Enter one level of nesting, and raise an error beyond MAX_DEPTH."""
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self.build_error(f"it is nested more than {MAX_DEPTH} deep.")
        yield
        self._depth -= 1

    def _tokenize(self, text: str) -> Iterator[Token]:
        offset = 0
        while offset < len(text):
            position = offset + 1
            match = _TOKEN_PATTERN.match(text, offset)
            if match is None or match.lastgroup is None:
                character = text[offset]
                if character in "`'\"":
                    raise self.build_error(f"{character!r} is never closed.", position)
                reason = f"{character!r} belongs only in a name in `backticks`."
                raise self.build_error(reason, position)
            kind = match.lastgroup
            token_text = match[kind]
            if kind == "symbol":
                kind = _SYMBOL_ALIASES.get(token_text, token_text)
            elif kind == "backticked":
                token_text = _remove_escapes(token_text)
            elif kind == "string":
                token_text = _remove_escapes(token_text[1:-1])
            if kind != "space":
                yield Token(kind, token_text, position)
            offset = match.end()
        yield Token("end", "", len(text) + 1)


def _remove_escapes(text: str) -> str:
    return re.sub(r"\\([\\`'\"])", r"\1", text)
