"""Random programs, and what they must print.

Each piece of a program is its text and a Python function that does the same. The functions follow the manual, and
share nothing with tscript."""
import random

LOWEST = -2**63
NUMBERS = [0, 1, 2, 3, 7, -1, -5, 63, 64, 1000, 2**31, 2**63 - 1, LOWEST]
STRINGS = ["", "a", "b", "ab", "1234567", "12345678", "a longer string"]
STRING_LIMIT = 511


class ScriptError(Exception):
    pass


class Jump(Exception):
    pass


def wrap(number):
    return (number - LOWEST) % 2**64 + LOWEST


def quotient(a, b):
    if b == 0:
        raise ScriptError("division by 0")
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


ARITHMETIC = {
    "+": lambda a, b: a + b, "-": lambda a, b: a - b, "*": lambda a, b: a * b, "/": quotient,
    "%": lambda a, b: a - quotient(a, b) * b, "&": lambda a, b: a & b, "|": lambda a, b: a | b, "^": lambda a, b: a ^ b,
    "<<": lambda a, b: a << (b & 63), ">>": lambda a, b: a >> (b & 63), ">>>": lambda a, b: a % 2**64 >> (b & 63),
}
COMPARISONS = {
    "==": lambda a, b: a == b, "!=": lambda a, b: a != b, "<": lambda a, b: a < b, "<=": lambda a, b: a <= b,
    ">": lambda a, b: a > b, ">=": lambda a, b: a >= b,
}
EXTRACTORS = {"count": len, "sum": lambda v: wrap(sum(v)), "min": min, "max": max,
              "avg": lambda v: quotient(wrap(sum(v)), len(v))}
EMPTY = {int: 0, str: ""}
SCALARS = {int: ["x", "y", "gn"], str: ["s", "t", "gs"]}
ARRAYS = {"numbers": (int, int), "by_name": (str, int), "names": (int, str)}  # key and value


class Machine:
    def __init__(self):
        self.globals = {"gn": 0, "gs": "", "stats": {}, **{name: {} for name in ARRAYS}}
        self.locals = {}
        self.printed = []

    def home(self, name):
        return self.globals if name in self.globals else self.locals


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.functions = []
        self.walking = []  # arrays that a foreach forbids changing
        self.loops = 0

    def pick(self, choices):
        return self.random.choice(list(choices))

    def place(self, kind, depth, changes):
        """Its text, and a function that gives a dictionary and a key in it."""
        arrays = [name for name, (_, value) in ARRAYS.items() if value is kind and not (changes and name in self.walking)]
        if arrays and self.random.random() < 0.4:
            name = self.pick(arrays)
            text, key = self.expression(ARRAYS[name][0], depth - 2)
            return f"{name}[{text}]", lambda m: (m.globals[name], key(m))
        name = self.pick(SCALARS[kind])
        return name, lambda m: (m.home(name), name)

    def leaf(self, kind, depth):
        if self.random.random() < 0.4:
            value = self.pick(NUMBERS if kind is int else STRINGS)
            return (f"({value})" if kind is int else f'"{value}"'), lambda m: value
        text, place = self.place(kind, depth, False) if depth > -4 else ("x" if kind is int else "s", None)
        place = place or (lambda m: (m.locals, text))
        return text, lambda m: dict.get(*place(m), EMPTY[kind])

    def assignment(self, kind, depth):
        target, place = self.place(kind, depth, True)
        text, value = self.expression(kind, depth - 1)
        sign = self.pick(["", "+", "-", "*", "^", "<<"] if kind is int else ["", "."])

        def assign(m):
            (home, key), new = place(m), value(m)
            old = home.get(key, EMPTY[kind])
            home[key] = new if not sign else (old + new)[:STRING_LIMIT] if sign == "." else wrap(ARITHMETIC[sign](old, new))
            return home[key]
        return f"({target} {sign}= {text})", assign

    def conditional(self, kind, depth):
        (a, test), (b, then), (c, otherwise) = [self.expression(part, depth - 1) for part in (int, kind, kind)]
        return f"({a} ? {b} : {c})", lambda m: then(m) if test(m) else otherwise(m)

    def call(self, kind, depth):
        usable = [function for function in self.functions if function[1] is kind and not self.walking]
        if not usable:
            return self.leaf(kind, depth)
        name, _, body = self.pick(usable)
        (a, number), (b, string) = self.expression(int, depth - 1), self.expression(str, depth - 1)

        def call(m):
            frame, caller = {"x": number(m), "s": string(m)}, m.locals
            m.locals = frame
            try:
                return body(m)
            finally:
                m.locals = caller
        return f"{name}({a}, {b})", call

    def arithmetic(self, _, depth):
        sign = self.pick([*ARITHMETIC, "&&", "||"])
        (a, left), (b, right) = self.expression(int, depth - 1), self.expression(int, depth - 1)
        logical = {"&&": lambda m: int(bool(left(m) and right(m))), "||": lambda m: int(bool(left(m) or right(m)))}
        return f"({a} {sign} {b})", logical.get(sign, lambda m: wrap(ARITHMETIC[sign](left(m), right(m))))

    def comparison(self, _, depth):
        sign, kind = self.pick(COMPARISONS), self.pick([int, str])
        (a, left), (b, right) = self.expression(kind, depth - 1), self.expression(kind, depth - 1)
        return f"({a} {sign} {b})", lambda m: int(COMPARISONS[sign](left(m), right(m)))

    def step(self, _, depth):
        text, place = self.place(int, depth, True)

        def step(m):
            home, key = place(m)
            old = home.get(key, 0)
            home[key] = wrap(old + 1)
            return old
        return f"({text}++)", step

    def membership(self, _, depth):
        name = self.pick(ARRAYS)
        text, key = self.expression(ARRAYS[name][0], depth - 1)
        return f"([{text}] in {name})", lambda m: int(key(m) in m.globals[name])

    def extraction(self, _, depth):
        name = self.pick(EXTRACTORS)
        text, key = self.expression(int, depth - 1)

        def extract(m):
            values = m.globals["stats"].get(key(m) & 1, [])
            if not values and name not in ("count", "sum"):
                raise ScriptError("empty aggregate")
            return EXTRACTORS[name](values)
        return f"@{name}(stats[{text} & 1])", extract

    def text(self, _, depth):
        (a, string), (b, number) = self.expression(str, depth - 1), self.expression(int, depth - 1)
        c, other = self.expression(str, depth - 1)
        return self.pick([
            (f"({a} . {c})", lambda m: (string(m) + other(m))[:STRING_LIMIT]),
            (f'sprintf("%-4.9s%3d", {a}, {b})', lambda m: f"{string(m)[:9]:4}{number(m):3}"),
            (f"substr({a}, {b} & 3, 9)", lambda m: string(m)[number(m) & 3:][:9]),
        ])

    def expression(self, kind, depth):
        own = [self.text] * 2 if kind is str else [self.arithmetic] * 3 + [self.comparison, self.step, self.membership, self.extraction]
        forms = [self.leaf, self.assignment, self.conditional, self.call, *own]
        return (self.pick(forms) if depth > 0 else self.leaf)(kind, depth)

    def block(self, depth, count):
        texts, steps = zip(*[self.statement(depth) for _ in range(count)])
        return "{\n" + ";\n".join(texts) + "\n}", lambda m: [step(m) for step in steps]

    def show(self, depth):
        text, value = self.expression(self.pick([int, str]), 3)
        return f"println({text})", lambda m: m.printed.append(str(value(m)))

    def change(self, depth):
        return self.assignment(self.pick([int, str]), 3)

    def accumulate(self, depth):
        (a, key), (b, value) = self.expression(int, 1), self.expression(int, 2)

        def accumulate(m):
            where, number = key(m) & 1, value(m)
            m.globals["stats"].setdefault(where, []).append(number)
        return f"stats[{a} & 1] <<< {b}", accumulate

    def delete(self, depth):
        text, place = self.place(self.pick([int, str]), 3, True)

        def delete(m):
            home, key = place(m)
            if "[" in text:
                home.pop(key, None)
            else:
                home[key] = EMPTY[int if key in SCALARS[int] else str]
        return f"delete {text}", delete

    def jump(self, depth):
        if not self.loops:
            return self.show(depth)
        word = self.pick(["break", "continue"])
        text, test = self.expression(int, 1)

        def jump(m):
            if test(m):
                raise Jump(word)
        return f"if ({text}) {word}", jump

    def branch(self, depth):
        (a, test), (b, then), (c, otherwise) = self.expression(int, 2), self.block(depth - 1, 2), self.block(depth - 1, 1)
        return f"if ({a}) {b} else {c}", lambda m: then(m) if test(m) else otherwise(m)

    def attempt(self, depth):
        text, body = self.block(depth - 1, 3)

        def attempt(m):
            try:
                body(m)
            except ScriptError as error:
                m.printed.append(str(error))
        return f"try {text} catch (why) {{ println(why) }}", attempt

    def loop(self, depth, heading, turns):
        self.loops += 1
        text, body = self.block(depth - 1, 2)
        self.loops -= 1

        def loop(m):
            for variables in turns(m):
                m.locals.update(variables)
                try:
                    body(m)
                except Jump as jump:
                    if str(jump) == "break":
                        return
        return f"{heading} {text}", loop

    def count(self, depth):
        turn = f"i{self.loops}"
        return self.loop(depth, f"for ({turn} = 0; {turn} < 3; {turn}++)", lambda m: [{}] * 3)

    def walk(self, depth):
        name = self.pick(ARRAYS)
        key, value = SCALARS[ARRAYS[name][0]][0], SCALARS[ARRAYS[name][1]][1]
        column, direction, limit = self.pick([None, 0, 1]), self.pick("+-"), self.pick([2, 4])

        def turns(m):
            items = list(m.globals[name].items())
            if column is not None:
                items.sort(key=lambda item: item[column], reverse=direction == "-")
            return [{key: k, value: v} for k, v in items[:limit]]
        self.walking.append(name)
        marks = [direction if column == number else "" for number in (0, 1)]
        piece = self.loop(depth, f"foreach ({value} = {key}{marks[0]} in {name}{marks[1]} limit {limit})", turns)
        self.walking.pop()
        return piece

    def statement(self, depth):
        simple = [self.show, self.show, self.change, self.change, self.accumulate, self.delete, self.jump]
        return self.pick(simple + ([self.branch, self.attempt, self.count, self.walk] if depth > 0 else []))(depth)

    def add_function(self, kind):
        name = f"f{len(self.functions)}"
        (a, body), (b, result) = self.block(1, 2), self.expression(kind, 2)
        self.functions.append((name, kind, lambda m: (body(m), result(m))[1]))
        return f'function {name}(x:long, s:string) {{ y = 0; t = ""\n{a}\nreturn {b} }}\n'


def program(seed, point, guard="", length=8):
    """A script with one handler, and its output."""
    generator = Generator(seed)
    text = "global gn = 0, gs = \"\", stats, numbers, by_name, names\n"
    text += "".join(generator.add_function(kind) for kind in (int, str, int))
    pieces = [generator.attempt(3) for _ in range(length)]
    machine = Machine()
    for _, step in pieces:
        step(machine)
    # The last line gives every global its type, and reads it.
    text += f'probe {point} {{ {guard} exit(); x = y = 0; s = t = ""\n' + "\n".join(part for part, _ in pieces) + """
        if (0) { stats[0] <<< numbers[0] = by_name[names[0] = ""] = 0; print(gn, gs, @count(stats[0]), numbers[0], by_name[""], names[0]) }
        }"""
    return text, "".join(line + "\n" for line in machine.printed)
