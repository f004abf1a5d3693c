"""Compiles a function again, from its source, as a coroutine that awaits each of its calls."""

import __future__

import ast
import builtins
import copy
import functools
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

from . import bundle

# Stands for the object that the new code calls, which as a constant needs no name in the script's globals.
_HELPERS = "<helpers>"
_NAME = "<resumable>"
_ITEM = "<item>"
_BUILTINS = frozenset(vars(builtins)) - {"iter"}

type _Function = ast.FunctionDef | ast.Lambda


class _Awaiter(ast.NodeTransformer):
    def __init__(self, name: str) -> None:
        # Built-ins do not wait and recursion seldom does, so both keep their speed.
        self._plain = _BUILTINS | {name}
        self.is_changed = False

    def visit(self, node: ast.AST) -> Any:
        scopes = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef | ast.GeneratorExp
        return node if isinstance(node, scopes | ast.TypeAlias) else super().visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if not self._may_wait(node):
            return node
        node.func = self.helper("resolve", node.func)
        return self.helper("unwrap", ast.copy_location(ast.Await(self.helper("finish", node)), node))

    def visit_With(self, node: ast.With) -> ast.AsyncWith:
        self.generic_visit(node)
        for item in node.items:
            item.context_expr = self.helper("manage", item.context_expr)
        return ast.copy_location(ast.AsyncWith(node.items, node.body), node)

    def visit_For(self, node: ast.For) -> ast.AST:
        call = node.iter
        if isinstance(call, ast.Name | ast.Attribute) and isinstance(node.target, ast.Name):
            return self._with_pauses(node)
        if not (isinstance(call, ast.Call) and self._may_wait(call)):
            return self.generic_visit(node)
        self.generic_visit(node)
        assert isinstance(call.func, ast.Call)
        call.func = self.helper("resolve_iterable", call.func.args[0])
        items = self.helper("iterate", node.iter)
        return ast.copy_location(ast.AsyncFor(node.target, items, node.body, node.orelse), node)

    def _with_pauses(self, node: ast.For) -> ast.For:
        """It may be over the lines of a pipe. It stays a plain `for`, so that any other keeps its speed."""
        self.generic_visit(node)
        item = ast.Name(_ITEM, ast.Load())
        is_early = ast.Compare(
            item, [ast.Is()], [ast.Attribute(ast.Constant(_HELPERS), "NOT_YET", ast.Load())]
        )
        wait = ast.If(is_early, [ast.Expr(ast.Await(self.helper("pause_in_loop"))), ast.Continue()], [])
        node.body[:0] = (
            ast.copy_location(each, node.target) for each in (wait, ast.Assign([node.target], item))
        )
        node.target, node.iter = ast.Name(_ITEM, ast.Store()), self.helper("loop_over", node.iter)
        return node

    def visit_While(self, node: ast.While) -> ast.While:
        self.generic_visit(node)
        pause = ast.Expr(ast.Await(self.helper("pause")))
        node.body.insert(0, ast.copy_location(ast.If(self.helper("is_turn_over"), [pause], []), node))
        return node

    def _may_wait(self, call: ast.Call) -> bool:
        return not (isinstance(call.func, ast.Name) and call.func.id in self._plain)

    def helper(self, name: str, *args: ast.expr) -> ast.Call:
        self.is_changed = True
        call = ast.Call(ast.Attribute(ast.Constant(_HELPERS), name, ast.Load()), list(args), [])
        return ast.copy_location(call, args[0]) if args else call


def as_coroutine(code: CodeType, helpers: object) -> CodeType | None:
    """None if the function cannot wait, or its source is gone or has changed."""
    try:
        matches = [
            (node, owner)
            for node, owner in _find(parse(code.co_filename), code, None)
            if _outline(_compile(ast.FunctionDef, node, _body(node), owner, code)) == _outline(code)
        ]
        if len(matches) != 1:
            return None
        node, owner = matches[0]
        awaiter = _Awaiter(code.co_qualname)
        body = [awaiter.visit(statement) for statement in copy.deepcopy(_body(node))]
        if not awaiter.is_changed:
            return None
        # A coroutine cannot raise this, so it is returned.
        handler = ast.ExceptHandler(
            ast.Attribute(ast.Constant(_HELPERS), "Stop", ast.Load()),
            None,
            [ast.Return(awaiter.helper("stopped"))],
        )
        if not code.co_flags & inspect.CO_GENERATOR:
            body = [ast.Try(body, [handler], [], [])]
        new = _compile(ast.AsyncFunctionDef, node, body, owner, code)
    except (OSError, SyntaxError, RecursionError):
        return None
    constants = tuple(helpers if type(each) is str and each == _HELPERS else each for each in new.co_consts)
    return new.replace(co_consts=constants)


@functools.cache
def parse(path: str) -> ast.Module:
    if path in bundle.scripts:
        return ast.parse(bundle.scripts[path])
    with open(path, "rb") as file:
        return ast.parse(file.read())


def _find(parent: ast.AST, code: CodeType, owner: str | None) -> Iterator[tuple[_Function, str | None]]:
    """Each function that starts where `code` does, with the name of the class around it."""
    for node in ast.iter_child_nodes(parent):
        first = getattr((getattr(node, "decorator_list", None) or [node])[0], "lineno", 0)
        if first and not first <= code.co_firstlineno <= getattr(node, "end_lineno", 0):
            continue
        is_here = first == code.co_firstlineno and getattr(node, "name", "<lambda>") == code.co_name
        if is_here and isinstance(node, ast.FunctionDef | ast.Lambda):
            yield node, owner
        yield from _find(node, code, node.name if isinstance(node, ast.ClassDef) else owner)


def _body(node: _Function) -> list[ast.stmt]:
    if isinstance(node, ast.Lambda):
        return [ast.copy_location(ast.Return(node.body), node.body)]
    return node.body


def _outline(code: CodeType) -> object:
    literals = {repr(each) for each in code.co_consts if isinstance(each, int | float | bytes | str)}
    return code.co_names, code.co_varnames, code.co_freevars, literals


def _compile(kind: Any, node: _Function, body: list[ast.stmt], owner: str | None, like: CodeType) -> CodeType:
    """The function around it supplies its free variables, and the class mangles its private names."""
    function = ast.copy_location(kind(_NAME, node.args, body), node)
    free = ast.arguments(args=[ast.arg(name) for name in like.co_freevars])  # type: ignore[call-arg, unused-ignore]
    outer: ast.stmt = ast.FunctionDef("<outer>", free, [function])
    module = ast.Module([ast.ClassDef(owner, body=[outer]) if owner else outer], [])
    flags = like.co_flags & __future__.annotations.compiler_flag
    code: CodeType = compile(ast.fix_missing_locations(module), like.co_filename, "exec", flags, True)
    for name in filter(None, (owner, "<outer>", _NAME)):
        code = next(each for each in code.co_consts if isinstance(each, CodeType) and each.co_name == name)
    renamed: CodeType = _renamed(code, code.co_qualname, like.co_qualname)
    return renamed.replace(co_name=like.co_name)


def _renamed(constant: Any, old: str, new: str) -> Any:
    if isinstance(constant, CodeType):
        return constant.replace(
            co_qualname=_renamed(constant.co_qualname, old, new),
            co_consts=tuple(_renamed(each, old, new) for each in constant.co_consts),
        )
    return constant.replace(old, new) if isinstance(constant, str) else constant
