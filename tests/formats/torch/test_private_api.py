"""Only private_api.py uses the private names of torch and ExecuTorch, and those names still exist."""

import ast

import pytest
from support import ROOT

TORCH_PACKAGE = ROOT / "pyanalyzer" / "formats" / "torch"
LIBRARIES = {"torch", "executorch", "functorch"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def library_imports(tree):
    """List the dotted name of everything that a module imports from the libraries."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return [name for name in names if name.partition(".")[0] in LIBRARIES]


def private_uses(tree):
    """List the private imports, and the private attributes of anything but `self`.

    The type of an object cannot be told from the source, so any object counts as one of torch's.
    """
    uses = [name for name in library_imports(tree) if any(map(is_private, name.split(".")))]
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name("self")):
                pass
            case ast.Attribute(attr=name) if is_private(name):
                uses.append(name)
            case ast.Call(ast.Name("getattr" | "hasattr" | "setattr"), [_, ast.Constant(name), *_]):
                if is_private(name):
                    uses.append(name)
    return uses


def test_no_other_module_uses_a_private_name():
    users = {}
    for path in (ROOT / "pyanalyzer").rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        if "torch" not in source:
            continue
        tree = ast.parse(source)
        if (TORCH_PACKAGE in path.parents or library_imports(tree)) and (uses := private_uses(tree)):
            users[path] = uses
    assert users.pop(TORCH_PACKAGE / "private_api.py")
    assert users == {}


@pytest.mark.parametrize(
    "code",
    [
        "import torch._dynamo",
        "from torch._export.verifier import Verifier",
        "from executorch.exir.memory_planning import _contains_xnnpack_delegate",
        "torch._C.DispatchKey",
        "self.graph._codegen",
        "getattr(target, '_schema', None)",
    ],
)
def test_each_way_to_use_a_private_name_is_noticed(code):
    assert private_uses(ast.parse(code))


@pytest.mark.xdist_group("torch")
@pytest.mark.filterwarnings("ignore")
def test_the_names_whose_loss_would_raise_no_error_still_exist(needs_torch):
    import torch
    from torch_examples import exported, scribble

    from pyanalyzer.formats.torch import private_api

    assert private_api.schema_of(torch.ops.aten.add.Tensor).name == "aten::add"
    module = exported(scribble).module()
    assert private_api.is_buffer(module, "state") and not private_api.is_buffer(module, "used")
    assert hasattr(module, private_api.GUARDS_MODULE)
    assert module.graph._codegen.pytree_info
    assert {hook.__module__ for hook in module._forward_pre_hooks.values()} == {
        private_api.EXPORT_HOOKS_MODULE
    }
