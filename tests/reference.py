"""Writes docs/api.md from the docstrings: `python -m tests.reference`."""

import ast
import inspect
import textwrap
from pathlib import Path

import hafiza
from hafiza.access.keys import Keys
from hafiza.cache.cache import Cache
from hafiza.context.facts.library import Facts
from hafiza.documents.library import Documents
from hafiza.sessions.catalog import Sessions

PAGE = Path(__file__).parents[1] / "docs/api.md"
OPENING = """# API reference

Look up a call's arguments here. The page is made from the docstrings, and every class on it is imported from `hafiza`. `AsyncMemory` and `AsyncSession` have the calls of `Memory` and `Session`, awaited.
"""  # noqa: E501
CALLED_ON = {
    "Memory": hafiza.Memory,
    "Session": hafiza.Session,
    "memory.sessions": Sessions,
    "memory.facts": Facts,
    "memory.documents": Documents,
    "memory.cache": Cache,
    "memory.keys": Keys,
}


def described(kind):
    """From the source, which has the annotations as they were written and the docstrings of fields."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0]
    fields, calls = [], []
    for node, after in zip(tree.body, [*tree.body[1:], None], strict=True):
        if isinstance(node, ast.AnnAssign) and "repr=False" not in ast.unparse(node):
            about = after.value.value if isinstance(after, ast.Expr) else ""
            fields.append(
                f"- `{node.target.id}: {ast.unparse(node.annotation)}` {' '.join(about.split())}".strip()
            )
        elif isinstance(node, ast.FunctionDef) and (
            (node.name == "__init__" and kind is hafiza.Memory) or node.name[0] != "_"
        ):
            about, decorators = ast.get_docstring(node) or "", list(map(ast.unparse, node.decorator_list))
            if "property" in decorators:
                fields.append(
                    f"- `{node.name}: {ast.unparse(node.returns)}` {' '.join(about.split())}".strip()
                )
            elif "staticmethod" not in decorators:
                arguments = ast.unparse(node.args).removeprefix("self").removeprefix(", /").removeprefix(", ")
                name = kind.__name__ if node.name == "__init__" else node.name
                calls.append(
                    f"### `{name}`\n\n`{name}({arguments}) -> {ast.unparse(node.returns)}`\n\n{about}".strip()
                )
    return "\n\n".join(filter(None, [ast.get_docstring(tree), "\n".join(fields), *calls]))


def page():
    others = {
        name: kind
        for name in hafiza.__all__
        if (kind := getattr(hafiza, name)) not in CALLED_ON.values() and not name.startswith("Async")
    }
    errors = {name: kind for name, kind in others.items() if issubclass(kind, Exception)}
    kinds = CALLED_ON | {name: kind for name, kind in others.items() if name not in errors}
    rows = (f"| `{name}` | `{kind.__base__.__name__}` | {kind.__doc__} |" for name, kind in errors.items())
    sections = [f"## `{name}`\n\n{described(kind)}\n" for name, kind in kinds.items()]
    return "\n".join([OPENING, *sections, "## Errors\n\n| Error | Is a | Means |\n|---|---|---|", *rows, ""])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
