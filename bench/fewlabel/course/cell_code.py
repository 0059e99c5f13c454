"""A cell's code, read without running it: its statements, and the names that it defines and uses."""

import ast
import re
import symtable
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from IPython.core.inputtransformer2 import TransformerManager

from fewlabel.errors import first_line

WRAPPER = re.compile(r"\A\s*%%(time|capture)\b.*")  # these magics run the rest of the cell as ordinary code


@dataclass(frozen=True)
class Code:
    statements: tuple[str, ...] = ()  # in plain Python, without comments
    defines: frozenset[str] = frozenset()
    functions: frozenset[str] = frozenset()  # these and the next are among `defines`
    imports: frozenset[str] = frozenset()
    alters: frozenset[str] = frozenset()  # in place, as by `scores["a"] = 1` or `scores.clear()`
    uses: frozenset[str] = frozenset()  # the global names that it reads, also inside its functions
    attributes: frozenset[str] = frozenset()  # every name that follows a dot
    error: str = ""  # why it is not Python


def _used(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (each.get_name() for each in scope.get_symbols() if each.is_global() and each.is_referenced())
    for inner in scope.get_children():
        yield from _used(inner)


def _altered(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store()):
                yield name
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name)))):
                yield name


def read_code(source: str) -> Code:
    try:
        with warnings.catch_warnings(action="ignore"):
            python = TransformerManager().transform_cell(WRAPPER.sub("", source))
            tree, scope = ast.parse(python, "cell"), symtable.symtable(python, "cell", "exec")
            statements = tuple(map(ast.unparse, tree.body))
    except (SyntaxError, ValueError, RuntimeError, MemoryError) as error:  # the last two are for very deep nesting
        return Code(error=f"{type(error).__name__}: {first_line(error)}")
    imported = {each.get_name() for each in scope.get_symbols() if each.is_imported()}
    return Code(
        statements,
        defines=frozenset(imported | {each.get_name() for each in scope.get_symbols() if each.is_assigned()}),
        functions=frozenset(node.name for node in tree.body if isinstance(node, ast.FunctionDef)),
        imports=frozenset(imported),
        alters=frozenset(_altered(tree)),
        uses=frozenset(_used(scope)),
        attributes=frozenset(node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)),
    )
