"""Writes random pure functions of progress, in the format of fixtures/generate/forms.txt."""

import random
from collections.abc import Callable

FLOATS = ["0.1", "0.25", "0.5", "0.3", "0.75", "0.9", "1.0", "2.5", "1e-3", "3e-4", "-0.4"]
INTEGERS = ["1", "2", "3", "4", "7", "10", "-2", "-3"]
BOUNDED = [
    "math.cos",
    "math.sin",
    "math.tanh",
    "math.atan",
    "np.cos",
    "np.tanh",
    "abs",
    "np.abs",
    "float",
    "np.float64",
    "np.sign",
]
PARTIAL = [
    "math.sqrt",
    "math.log",
    "math.exp",
    "np.exp",
    "np.sqrt",
    "np.log1p",
    "math.log10",
    "np.float32",
]
WHOLE = ["int", "round", "math.floor", "math.ceil", "math.trunc"]
PRELUDE = "import bisect, functools, types\n"


class Writer:
    """Each method returns the source of one random construct over the names in scope."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.names = ["p"]
        self.helpers: list[str] = []

    def one_of(self, *options: Callable[[], str]) -> str:
        return self.random.choice(options)()

    def constant(self) -> str:
        return self.random.choice(FLOATS + INTEGERS)

    def numbers(self, count: int, ascending: bool = False) -> str:
        values = self.random.sample(FLOATS, count)
        return "[" + ", ".join(sorted(values, key=float) if ascending else values) + "]"

    def whole(self) -> str:
        return (
            f"{self.random.choice(WHOLE)}({self.random.choice(['p', '(1 - p)'])} * "
            f"{self.random.choice(INTEGERS)})"
        )

    def test(self, depth: int) -> str:
        def comparison() -> str:
            return (
                f"{self.value(depth - 1)} {self.random.choice(['<', '<=', '>', '>='])} "
                f"{self.random.choice(FLOATS)}"
            )

        if depth <= 0:
            return comparison()
        return self.one_of(
            comparison,
            comparison,
            lambda: f"{self.random.choice(FLOATS)} <= p < {self.random.choice(FLOATS)}",
            lambda: (
                f"({self.test(depth - 1)} {self.random.choice(['and', 'or'])} "
                f"{self.test(depth - 1)})"
            ),
            lambda: f"(not {self.test(depth - 1)})",
            lambda: f"{self.whole()} % 2 == 0",
            lambda: f"{self.whole()} in (0, 2, 3)",
        )

    def value(self, depth: int) -> str:
        pick = self.random.choice
        if depth <= 0:
            return pick([*self.names, "p", self.constant()])

        def inner() -> str:
            return self.value(depth - 1)

        return self.one_of(
            lambda: f"({inner()} {pick('+-*')} {inner()})",
            lambda: f"({inner()} {pick('+-*')} {inner()})",
            lambda: f"({inner()} / {pick([self.constant(), self.constant(), inner()])})",
            # The remainder of a huge number is its last digit, in which C libraries differ.
            lambda: (
                f"(min({pick([inner(), self.whole()])}, 1000) {pick(['//', '%'])} "
                f"{self.constant()})"
            ),
            lambda: f"(({inner()}) ** {pick(['2', '3', '0.5', '-1'])})",
            lambda: f"({pick(['0.5', '0.9', '2.0'])} ** {self.whole()})",
            lambda: f"(-{inner()})",
            lambda: f"{pick(BOUNDED)}({inner()})",
            lambda: f"{pick(PARTIAL)}({inner()})",
            lambda: f"{pick(['min', 'max', 'np.minimum', 'np.maximum'])}({inner()}, {inner()})",
            lambda: f"round({inner()}, {pick('12')})",
            lambda: f"({inner()} if {self.test(depth - 1)} else {inner()})",
            lambda: f"({inner()} {pick(['and', 'or'])} {inner()})",
            lambda: f"({inner()} * ({self.test(depth - 1)}))",
            lambda: f"np.clip({inner()}, 0.1, 0.8)",
            lambda: f"np.interp({inner()}, {self.numbers(3, True)}, {self.numbers(3)})",
            lambda: f"float(np.where({self.test(0)}, {inner()}, {inner()}))",
            lambda: (
                f"{self.numbers(4)}"
                f"[{pick([self.whole(), f'bisect.bisect({self.numbers(3, True)}, p)'])}]"
            ),
            lambda: (
                f"sum({pick(['p < edge', 'edge * p', 'max(p, edge)'])} for edge in "
                f"{self.numbers(3)})"
            ),
            lambda: f"len([edge for edge in {self.numbers(3)} if p > edge])",
            lambda: f"{pick(self.helpers)}({inner()})" if self.helpers else self.whole(),
        )

    def statement(self) -> str:
        target = self.random.choice(self.names[1:])
        return self.one_of(
            lambda: f"{target} = {self.value(2)}",
            lambda: f"{target} = {target} {self.random.choice('+-*')} {self.value(1)}",
            lambda: f"if {self.test(1)}:\n    return {self.value(2)}",
            lambda: (
                f"if {self.test(1)}:\n    {target} += {self.value(1)}\nelif {self.test(0)}:\n    "
                f"{target} = {self.value(1)}"
            ),
            lambda: (
                f"for edge in {self.numbers(3)}:\n    if p < edge:\n        {target} *= "
                f"{self.constant()}"
            ),
            lambda: (
                f"for i, edge in enumerate({self.numbers(3)}):\n    if p >= edge:\n        break\n"
                f"    {target} += i"
            ),
            lambda: (
                f"count = 3\nwhile count:\n    count -= 1\n    {target} = {target} / 2 + "
                f"{self.value(0)}"
            ),
            lambda: f"x, y = {self.value(1)}, x",
            lambda: f"assert p > {self.random.choice(['-0.5', '-2'])}",
        )

    def body(self, settings: list[str], indent: int) -> str:
        self.names = ["p", *settings]
        lines = [f"x = {self.value(1)}", f"y = {self.value(1)}"]
        self.names = ["p", "x", "y"]
        lines += [self.statement() for _ in range(self.random.randrange(3))]
        self.names += settings
        text = "\n".join([*lines, f"return {self.value(2)} + x * {self.constant()}"])
        return "".join(" " * indent + line + "\n" for line in text.splitlines())

    def module(self) -> str:
        helper = f"def helper(p, gain={self.constant()}):\n    return {self.value(2)} * gain\n"
        self.helpers = ["helper"]
        a = self.constant()
        b = self.constant()
        in_namespace = ["C.a", "C.d['b']"]
        schedule = self.one_of(
            lambda: f"A = {a}\ndef schedule(p, b={b}):\n{self.body(['A', 'b'], 4)}",
            lambda: (
                f"def make(a, b):\n    def func(p):\n{self.body(['a', 'b'], 8)}    return func\n"
                f"schedule = make({a}, {b})\n"
            ),
            lambda: (
                f"def func(a, p, *, b):\n{self.body(['a', 'b'], 4)}schedule = "
                f"functools.partial(func, {a}, b={b})\n"
            ),
            lambda: (
                f"class S:\n    a = {a}\n    def __call__(self, p):\n"
                f"{self.body(['self.a'], 8)}schedule = S()\n"
            ),
            lambda: (
                f"C = types.SimpleNamespace(a={a}, d={{'b': {b}}})\ndef schedule(p):\n"
                f"{self.body(in_namespace, 4)}"
            ),
        )
        return PRELUDE + helper + schedule
