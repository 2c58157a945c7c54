"""Writes random schedules around the rows of the table of signatures, in the format of
fixtures/generate/forms.txt.

Each calls one function of the table and turns the result's type and value into a number. Some calls
step outside their row.
"""

from __future__ import annotations

import random
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

TABLE = (
    Path(__file__).resolve().parent.parent / "crates/core/src/bytecode/signatures/signatures.txt"
)

PRELUDE = """\
import bisect, collections, functools, itertools, logging, operator, sys, types, warnings
CLASSES = [bool, int, float, np.bool_, np.integer, np.float64, np.float32, \
list, tuple, dict, np.ndarray]
VECTOR, GRID, COUNTS = np.array([0.3, -1.5, 2.0]), \
np.array([[1.0, 2.0, -0.5], [4.0, 8.0, 0.25]]), np.array([[3, 1, 2], [0, 5, -4]])
SINGLES, NARROW, BOXED = np.array([0.1, 0.7, 3], np.float32), \
np.array([100000, 50000, 3], np.int32), np.array(0.4)
SETTINGS = types.SimpleNamespace(rate=0.5, steps=3)
Pair = collections.namedtuple("Pair", "left right")
class Base:
    rate = 0.25
class Derived(Base):
    rate = 0.75
def digest(x):
    if x is None:
        return 0.123
    if isinstance(x, str):
        return len(x) + 0.37
    mark = 0.0
    for position, kind in enumerate(CLASSES):
        if isinstance(x, kind):
            mark += 0.01 * (position + 1) ** 2
    if isinstance(x, np.ndarray) and x.ndim == 0:
        return mark + digest(x.item())
    if isinstance(x, (int, float, np.generic)):
        x = float(x)
        return mark + (7.25 if x != x else x if abs(x) < math.inf else math.copysign(11.5, x))
    if callable(x):
        return digest(x(0.625))
    for position, item in zip(range(12), x):
        mark += (position + 1.5) * digest(item)
    return mark
"""

IMPORTS = {
    "sb3": "import stable_baselines3.common.utils as sb3\n",
    # RL Zoo is not installed for the tests, so its two schedules are stood in for.
    "rl_zoo3": """\
class SimpleLinearSchedule:
    def __init__(self, initial_value):
        self.initial_value = float(initial_value)
    def __call__(self, progress_remaining):
        return progress_remaining * self.initial_value
SimpleLinearSchedule.__module__ = "rl_zoo3.utils"
for name in "rl_zoo3", "rl_zoo3.utils":
    sys.modules[name] = rl_zoo3 = types.ModuleType(name)
    rl_zoo3.__file__, rl_zoo3.__path__ = "utils.py", []
rl_zoo3.SimpleLinearSchedule = rl_zoo3.linear_schedule = SimpleLinearSchedule
""",
}

# How to look at a result that `digest` cannot take apart.
OBSERVERS = {
    r"str|repr|format|str\.format|\w+(Error|Warning)|Exception": "result is None",
    r"set|frozenset|set\.copy": "sorted(result)",
    r"set\.(add|update)": "result, sorted(owner)",
    r"dict|dict\.copy|vars": "result.items()",
    r"dict\.\w+": "result, owner.items()",
    r"list\.\w+": "result, owner",
    r"slice": "[p, 2, 3, 5, 8][result]",
    r"type": "[result is kind for kind in CLASSES[:3]], result == np.float64",
    r"operator\.itemgetter": "result([p, 2, 3])",
    r"logging\.getLogger": "result.info('shown')",
    r"super": "result.rate",
    r"np\.finfo": "result.eps, result.tiny, result.min / result.max",
}

# Calls that fit their row only in this form.
FIXED_ARGUMENTS = {
    "super": ["Derived", "Derived()"],
    "tuple.__new__": ["Pair", "[p, 2]"],
    "format": ["p", "'.2f'"],
}
# Real parameters that the table leaves out or narrows, and one that nothing has.
STRAY_KEYWORDS = [
    "axis=0",
    "axis=1",
    "dtype=int",
    "keepdims=True",
    "period=1.0",
    "initial=2",
    "where=False",
    "lo=1",
    "n=2",
    "zeal=1",
]
STRAY_KINDS = ["any", "number", "numeric", "none", "text", "sequence"]

FLOATS = [
    "p",
    "(1 - p)",
    "(3 * p - 1)",
    "(p * p)",
    "0.5",
    "0.25",
    "-0.4",
    "2.5",
    "1.0",
    "0.0",
    "1e-3",
    "7.0",
]
INTEGERS = [
    "0",
    "1",
    "2",
    "3",
    "5",
    "-1",
    "-2",
    "int(3 * abs(p) % 4)",
    "min(int(abs(p) * 3), 2)",
    "np.int64(2)",
    "True",
    "NARROW[2]",
]
ODD_NUMBERS = [
    *[
        "math.nan",
        "math.inf",
        "-math.inf",
        "-0.0",
        "1e300",
        "2000",
        "-1080",
        "np.sqrt(p - 0.5)",
        "(np.float64(1) / (p - 0.5))",
    ],
    *[
        "np.float64(p)",
        "np.float64(-1.5)",
        "np.float32(p)",
        "np.float32(0.75)",
        "np.int64(-3)",
        "NARROW[0]",
    ],
    *[
        "(p > 0.5)",
        "np.less(p, 0.3)",
        "False",
        "min(max(p, 0), 1)",
        "max(0, 2 * p - 1)",
        "[1, 0.5][p > 0.6]",
    ],
]
SORTED = ["-math.inf", "-1", "0", "0.1", "0.25", "0.5", "0.5", "0.8", "1", "2.5"]
FUNCTIONS = [
    "lambda *items: -digest(items)",
    "lambda *items: digest(items[-1]) > 0.6",
    "lambda *items, **named: p * digest(items)",
]
CHOICES = {
    "none": ["None"],
    "flag": ["True", "False", "(p > 0.5)"],
    "dtype": ["float", "int", "np.float64", "np.float32", "np.int64"],
    "side": ["'left'", "'right'"],
    "text": ["'lin_3e-4'", "' 2.5 '", "'_'", "'1_0'", "'1__0'", "'Lin'", "'inf'", "'7'", "''"],
    "formatted": ["f'at {p}'"],
    "name": ["'rate'", "'steps'", "'missing'"],
    "function": [f"({function})" for function in [*FUNCTIONS, "abs"]],
    "class": [
        "int",
        "float",
        "bool",
        "(list, tuple)",
        "np.floating",
        "np.integer",
        "np.ndarray",
        "Base",
        "Pair",
    ],
    "instance": ["SETTINGS", "SETTINGS", "Derived()"],
    "warning": ["UserWarning", "DeprecationWarning"],
    "module": ["math"],
    "stream": ["sys.stdout"],
}
OWNERS = {
    "np.generic": ["np.float64({})", "np.float32({})", "np.abs({})"],
    "float": ["float({})", "{}"],
}


@dataclass(frozen=True)
class Parameter:
    name: str
    kinds: tuple[str, ...]
    is_optional: bool
    by_position: bool
    by_keyword: bool


@dataclass(frozen=True)
class Row:
    """One name of one line of the table."""

    name: str
    parameters: tuple[Parameter, ...]
    condition: str
    line: int

    def holds_for(self, versions: dict[str, tuple[int, ...]]) -> bool:
        if not self.condition:
            return True
        library, relation, release = self.condition.split()
        if library not in versions:
            return library == "rl_zoo3"
        return (versions[library] >= tuple(map(int, release.split(".")))) == (relation == ">=")


def parameters_of(text: str) -> tuple[Parameter, ...]:
    parameters = []
    by_position = True
    by_keyword = "/" not in text
    for part in text.split(", "):
        if ": " in part:
            name, rest = part.split(": ")
            kinds = tuple(rest.split(" = ")[0].split("|"))
            parameters.append(Parameter(name, kinds, " = " in rest, by_position, by_keyword))
        by_keyword = by_keyword or part == "/"
        by_position = by_position and not part.startswith("*")
    return tuple(parameters)


def rows() -> list[Row]:
    found = []
    for number, line in enumerate(TABLE.read_text().splitlines(), 1):
        if line and not line.startswith("#"):
            names, parameters, condition = re.split(r"[()]", line)
            found += [
                Row(name, parameters_of(parameters), condition[len(" if ") :], number)
                for name in names.split()
            ]
    return found


class Writer:
    """Each method returns the source of one random value.

    A kind that it does not know is a KeyError.
    """

    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed)
        self.length = self.random.choice([0, 1, 2, 3, 3, 3, 3, 3, 3, 10])
        self.oddness = self.random.choice([0, 0.2, 0.5])

    def pick(self, *options: str) -> str:
        return self.random.choice(options)

    def scalar(self) -> str:
        if self.random.random() < self.oddness:
            return self.pick(*ODD_NUMBERS)
        return self.pick(*FLOATS, *FLOATS, *INTEGERS)

    def items(self, kind: str) -> str:
        # Only the first few depend on progress, or sorting them would take too many paths.
        values = [
            self.value(kind) if position < 3 else self.pick("0.1", "0.7", "3")
            for position in range(self.length)
        ]
        return "".join(f"{value}, " for value in values)

    def row(self, items: str) -> str:
        return self.pick(f"[{items}]", f"({items})", f"np.array([{items}])")

    def ordered(self) -> list[str]:
        positions = self.random.sample(range(len(SORTED)), self.length)
        return [SORTED[position] for position in sorted(positions)]

    def value(self, kind: str) -> str:
        if kind in CHOICES:
            return self.pick(*CHOICES[kind])
        mixtures = {
            "number": ["scalar"] * 9 + ["boxed"],
            "numeric": ["number"] * 4 + ["row", "row", "grid"],
            "ndarray": ["vector", "vector", "grid array", "boxed"],
            "sequence": ["list", "list", "tuple", "vector", "range", "grid array"],
            "iterable": ["sequence"] * 5 + ["iterator", "iterator", "view", "dict", "set"],
            "any": ["number"] * 10 + ["list", "tuple", "ndarray", "text", "none"],
            "grid": ["grid array", "nested list"],
        }
        if kind in mixtures:
            return self.value(self.pick(*mixtures[kind]))
        element = self.pick("scalar", "scalar", "scalar", "integer", "flag")
        writers: dict[str, Callable[[], str]] = {
            "scalar": self.scalar,
            "integer": lambda: self.pick(*INTEGERS),
            "boxed": lambda: self.pick(
                "BOXED", f"np.asarray({self.scalar()})", f"np.where(p > 0.5, {self.scalar()}, 2)"
            ),
            "row": lambda: self.pick(
                self.row(self.items(element)), self.row(self.items(element)), self.value("vector")
            ),
            "vector": lambda: self.pick(
                *[f"np.array([{self.items(element)}])"] * 8,
                "VECTOR",
                "VECTOR[VECTOR > 9 * p]",
                "SINGLES",
                "NARROW",
            ),
            "grid array": lambda: self.pick(
                "GRID", "COUNTS", "(GRID * p)", f"np.array({self.value('nested list')})"
            ),
            "nested list": lambda: f"[[{self.items(element)}], [{self.items(element)}]]",
            "constants": lambda: self.row(
                "".join(self.pick("0.5, ", "-2, ", "0.1, ", "4.0, ") for _ in range(self.length))
            ),
            "rising": lambda: self.row("".join(f"{value}, " for value in self.ordered())),
            "falling": lambda: self.row(
                "".join(f"{value}, " for value in reversed(self.ordered()))
            ),
            "flags": lambda: self.row(
                "".join(f"p > {value}, " for value in reversed(self.ordered()))
            ),
            "pieces": lambda: (
                f"[{self.items('scalar')}{self.pick('', 'lambda x: 2 * x', 'np.cos', '0.7')}]"
            ),
            "list": lambda: f"[{self.items(element)}]",
            "tuple": lambda: self.pick(
                f"({self.items(element)})",
                f"({self.items(element)})",
                f"Pair({self.scalar()}, right=2)",
            ),
            "set": lambda: self.pick("{0.5}", "{1, 0.25}", "set()"),
            "dict": lambda: f"{{1: {self.scalar()}, 0.5: {self.scalar()}, 2: p}}",
            "view": lambda: f"{self.value('dict')}.{self.pick('keys', 'values', 'items')}()",
            "pairs": lambda: f"[(2, {self.scalar()}), [0.25, p]]",
            "range": lambda: self.pick("range(4)", "range(5, 0, -2)", "range(9)[1::3]", "range(0)"),
            "iterator": lambda: self.pick(
                "iter({})", "(2 * item for item in {})", "(1 / item for item in {})"
            ).format(self.value("list")),
        }
        return writers[kind]()

    def argument(self, parameter: Parameter) -> str:
        kinds = STRAY_KINDS if self.random.random() < 0.02 else parameter.kinds
        return self.value(self.pick(*kinds))

    def arguments(self, parameters: tuple[Parameter, ...]) -> list[str]:
        """By position up to some parameter, and by keyword from there on."""
        written = []
        has_left_positions = False
        for parameter in parameters:
            if parameter.name.startswith("**"):
                has_left_positions = True
                written += [f"extra={self.argument(parameter)}"] * self.random.randrange(2)
            elif parameter.name.startswith("*"):
                written += [
                    self.argument(parameter)
                    for _ in range(0 if has_left_positions else self.random.randrange(3))
                ]
            elif parameter.is_optional and self.random.random() < 0.4:
                has_left_positions = True
            elif parameter.by_keyword and (
                has_left_positions or not parameter.by_position or self.random.random() < 0.25
            ):
                has_left_positions = True
                written.append(f"{parameter.name}={self.argument(parameter)}")
            elif not has_left_positions:
                written.append(self.argument(parameter))
        chance = self.random.random()
        if chance < 0.03:
            written.append(self.pick(*STRAY_KEYWORDS))
        elif chance < 0.06 and not has_left_positions:
            written.append(self.value(self.pick("integer", "flag", "none", "number")))
        names = [argument.split("=")[0] for argument in written if re.match(r"\w+=", argument)]
        return written if len(names) == len(set(names)) else written[:-1]

    def module(self, row: Row) -> str:
        owner_type, _, method = row.name.rpartition(".")
        lines = []
        if row.name == "object.__init__":
            call = "super(Base, Derived()).__init__()"
        elif row.parameters[0].name == "self":
            owner = self.pick(*OWNERS.get(owner_type, ["{}"])).format(
                self.value(row.parameters[0].kinds[0])
            )
            lines.append(f"owner = {owner}")
            call = f"owner.{method}({', '.join(self.arguments(row.parameters[1:]))})"
        else:
            arguments = FIXED_ARGUMENTS.get(row.name) or self.arguments(row.parameters)
            call = f"{row.name}({', '.join(arguments)})"
        if self.random.random() < 0.05:
            lines += ["try:", f"    result = {call}", "except Exception:", "    return -77.0"]
        else:
            lines.append(f"result = {call}")
        observer = next(
            (
                observer
                for pattern, observer in OBSERVERS.items()
                if re.fullmatch(pattern, row.name)
            ),
            "result",
        )
        lines.append(f"return digest(({observer}))")
        return (
            PRELUDE
            + IMPORTS.get(owner_type, "")
            + "def schedule(p):\n"
            + "".join(f"    {line}\n" for line in lines)
        )


def source(row: Row, seed: int) -> str:
    return Writer(f"{row.name} {seed}").module(row)
