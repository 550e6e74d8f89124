"""A tree as a language's text. What is needed twice, or lies deep, becomes a named step."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from app.cancellation import raise_if_cancelled
from app.errors import InvalidError
from app.formula.nodes import Call, Expression, Numeral, String, Variable

MAX_DEPTH = 7
"""SQLite's parser takes little more."""
SUMMED_AT_ONCE = 40
MAX_STEPS_PER_SUM = 100
"""A longer sum is split into steps, so that a database need not hold all its terms at once."""


@dataclass(frozen=True, slots=True)
class Code:
    """`needs` are the named steps that the text reads."""

    text: str
    depth: int = 0
    needs: frozenset[str] = field(default_factory=frozenset)


class Printer(ABC):
    """`templates` write each function, with {0}, {1} and so on for its operands.

    `inputs` are the columns that the tree reads.
    """

    prefix: str
    templates: Mapping[str, str]

    def __init__(self, root: Expression) -> None:
        self.steps: dict[str, Code] = {}
        self._shared: dict[Hashable, Expression] = {}
        self.inputs: list[str] = []
        # Each entry keeps its original alive, so that no other node takes its id.
        self._seen: dict[int, tuple[Expression, Expression]] = {}
        self._uses, self._done = Counter[int](), dict[int, Code]()
        self.answer = self._print(self._share(root))

    @abstractmethod
    def literal(self, leaf: Numeral | String | Variable) -> str: ...

    @abstractmethod
    def lookup(
        self, node: Expression, key: str, if_null: str, otherwise: str, *values: str
    ) -> str: ...

    def expand(self, node: Expression) -> Expression:
        """Return `node` in terms of the functions that this language has."""
        return node

    def template(self, node: Call) -> str:
        if node.function not in self.templates:
            raise InvalidError("not_exportable", f"{node.function} cannot be written as code.")
        return self.templates[node.function]

    def _share(self, original: Expression) -> Expression:
        """Make equal subtrees one object. Hashing a tree would repeat whatever it shares."""
        raise_if_cancelled()
        if id(original) not in self._seen:
            node = self.expand(original)
            parts = tuple(map(self._share, node.operands))
            key = (node.function, *map(id, parts)) if isinstance(node, Call) else repr(node)
            if key not in self._shared:
                self._shared[key] = Call(node.function, parts) if isinstance(node, Call) else node
                self._uses.update(map(id, parts))
                if isinstance(node, Variable):
                    self.inputs.append(node.name)
            self._seen[id(original)] = (original, self._shared[key])
        return self._seen[id(original)][1]

    def _print(self, node: Expression, is_repeated: bool = False) -> Code:
        raise_if_cancelled()
        if isinstance(node, Numeral | String | Variable):
            return Code(self.literal(node))
        assert isinstance(node, Call)
        found = self._done.get(id(node)) or self._call(node)
        if found.depth >= MAX_DEPTH or (found.depth and (is_repeated or self._uses[id(node)] > 1)):
            found = self._add_step(found)
        self._done[id(node)] = found
        return found

    def _add_step(self, code: Code) -> Code:
        name = f"{self.prefix}{len(self.steps) + 1}"
        self.steps[name] = code
        return Code(name, 0, frozenset([name]))

    def _print_sum(self, operands: Sequence[Expression]) -> Code:
        subtotals = []
        parts: list[Code] = []
        needs = set[str]()
        for operand in operands:
            if len(needs) > MAX_STEPS_PER_SUM:
                subtotals.append(self._add_step(_add_codes(parts)))
                parts = []
                needs.clear()
            parts.append(self._print(operand))
            needs |= parts[-1].needs
        return _add_codes([*subtotals, *parts])

    def _call(self, node: Call) -> Code:
        if node.function == "sum":
            return self._print_sum(node.operands)
        if node.function == "lookup":
            values = [*node.operands[1:3], *(case.operands[0] for case in node.operands[3:])]
            parts = [self._print(node.operands[0], is_repeated=True), *map(self._print, values)]
            text = self.lookup(node, *(part.text for part in parts))
        else:
            template = self.template(node)
            parts = [
                self._print(each, template.count(f"{{{at}}}") > 1)
                for at, each in enumerate(node.operands)
            ]
            text = template.format(*(part.text for part in parts))
        return _combine_codes(text, parts)


def _combine_codes(text: str, parts: Sequence[Code]) -> Code:
    """Return the code of `text`, an expression over `parts`."""
    needs = frozenset[str]().union(*(part.needs for part in parts))
    return Code(text, 1 + max(part.depth for part in parts), needs)


def _add_codes(parts: Sequence[Code]) -> Code:
    return _combine_codes(_summed([part.text for part in parts]), parts)


def _summed(parts: Sequence[str]) -> str:
    """In runs, since a long chain of additions is a deep tree to a database."""
    if len(parts) > SUMMED_AT_ONCE:
        starts = range(0, len(parts), SUMMED_AT_ONCE)
        return _summed([_summed(parts[start : start + SUMMED_AT_ONCE]) for start in starts])
    return "(" + "\n    + ".join(parts) + ")" if parts[1:] else parts[0]
