"""Every use of a private name of torch or ExecuTorch: one that starts with an underscore.

Any release of either may change these, so pyproject.toml bounds their versions. Before raising a bound, go
through this module and run the tests of torch and ExecuTorch, the slow ones too.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from torch import fx, nn
from torch.utils import _pytree as pytree

GUARDS_MODULE = "_guards_fn"
"""The submodule with which `ExportedProgram.module()` checks its inputs."""
EXPORT_HOOKS_MODULE = "torch.export._unlift"
"""The Python module that defines the hooks of `ExportedProgram.module()`."""
SET_GRAD_ENABLED = torch._C._set_grad_enabled
ENTER_AUTOCAST = torch.amp._enter_autocast
EXIT_AUTOCAST = torch.amp._exit_autocast


# Operators


def is_overload(target: Any) -> bool:
    """Say whether `target` is one overload of an operator, such as `aten.add.Tensor`."""
    return isinstance(target, torch._ops.OpOverload)


def is_overload_packet(target: Any) -> bool:
    """Say whether `target` stands for all the overloads of an operator, such as `aten.add`."""
    return isinstance(target, torch._ops.OpOverloadPacket)


def is_higher_order(target: Any) -> bool:
    """Say whether `target` is an operator that can take graphs as arguments, such as `cond`."""
    return isinstance(target, torch._ops.HigherOrderOperator)


def schema_of(target: Any) -> Any:
    """Return the schema of an overload, or None for anything else that a node can call."""
    return getattr(target, "_schema", None)


def is_side_effectful(overload: Any) -> bool:
    """Say whether fx's own dead-code elimination keeps calls of this overload."""
    return overload in fx.node._side_effectful_functions


def has_kernel(overload: Any) -> bool:
    """Say whether the dispatcher knows the overload. Some exist only in TorchScript."""
    return bool(torch._C._dispatch_has_kernel(overload.name()))


def has_composite_kernel(overload: Any) -> bool:
    """Say whether the overload has a kernel that is written in terms of other operators."""
    return bool(overload.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd))


def qualified_name(function: Any) -> str:
    """Return a Python function's name as a user would import it."""
    name: str = fx.node._get_qualified_name(function)
    return name.replace("_operator.", "operator.").replace("torch._C._nn.", "torch.nn.functional.")


# Tensors and modules


def storage_identity(tensor: Any) -> Hashable | None:
    """Return a key that is equal for tensors with one storage, or None for a tensor with no storage."""
    if not torch._C._has_storage(tensor):
        return None
    return int(tensor.untyped_storage()._cdata)


def attribute_at(module: nn.Module, path: str) -> Any:
    """Return the attribute of `module` at a dotted path."""
    return fx.graph_module._get_attr(module, path)


def is_buffer(module: Any, name: str) -> bool:
    """Say whether `name` is registered as a buffer of the module itself."""
    return name in getattr(module, "_buffers", ())


def is_persistent(module: nn.Module, buffer: str) -> bool:
    """Say whether a buffer is part of the module's state dict."""
    return buffer not in module._non_persistent_buffers_set


def has_forward_hooks(module: nn.Module) -> bool:
    """Say whether any hook runs before or after the module's `forward`."""
    return bool(module._forward_hooks or module._forward_pre_hooks)


def has_input_hooks(module: nn.Module) -> bool:
    """Say whether a hook of the user's is given the module's inputs, or their gradients."""
    return bool(_users_hooks(module._forward_pre_hooks | module._forward_hooks) or module._backward_hooks)


def has_output_hooks(module: nn.Module) -> bool:
    """Say whether a hook of the user's is given the module's outputs, or their gradients."""
    return bool(_users_hooks(module._forward_hooks) or module._backward_pre_hooks or module._backward_hooks)


def copy_hooks(source: nn.Module, target: nn.Module) -> None:
    """Register on `target` the hooks that can change what a call of `source` computes, or its gradients."""
    for key, hook in _users_hooks(source._forward_pre_hooks).items():
        target.register_forward_pre_hook(hook, with_kwargs=key in source._forward_pre_hooks_with_kwargs)
    for key, hook in _users_hooks(source._forward_hooks).items():
        target.register_forward_hook(
            hook,
            with_kwargs=key in source._forward_hooks_with_kwargs,
            always_call=key in source._forward_hooks_always_called,
        )
    target._backward_pre_hooks.update(source._backward_pre_hooks)
    target._backward_hooks.update(source._backward_hooks)
    target._is_full_backward_hook = source._is_full_backward_hook


def _users_hooks(hooks: Mapping[int, Any]) -> dict[int, Any]:
    """Leave out the hooks of `ExportedProgram.module()`, which need attributes that only its result has."""
    return {
        key: hook for key, hook in hooks.items() if getattr(hook, "__module__", "") != EXPORT_HOOKS_MODULE
    }


# Graphs and exported programs


def copy_calling_convention(source: fx.Graph, target: fx.Graph) -> None:
    """Make `target` flatten its arguments and nest its results as `source` does."""
    target._codegen = source._codegen


def take_positional_arguments(graph: fx.Graph, names: list[str]) -> None:
    """Change a graph's calling convention so that it takes one plain argument for each placeholder."""
    codegen = graph._codegen
    if info := getattr(codegen, "pytree_info", None):
        graph._codegen = type(codegen)(
            info._replace(orig_args=names, in_spec=positional_call_spec(len(names)))
        )


def return_flat_tuple(graph: fx.Graph, length: int) -> None:
    """Change a graph's calling convention so that it returns a plain tuple of `length` results."""
    codegen = graph._codegen
    if info := getattr(codegen, "pytree_info", None):
        graph._codegen = type(codegen)(info._replace(out_spec=flat_tuple_spec(length)))


def flat_tuple_spec(length: int) -> Any:
    """Return the pytree structure of a plain tuple."""
    return pytree.tree_structure(tuple(range(length)))


def positional_call_spec(length: int) -> Any:
    """Return the pytree structure of a call with only so many positional arguments."""
    return pytree.tree_structure((tuple(range(length)), {}))


def sequence_key(index: int) -> Any:
    """Return the step of a pytree path that picks one item of a sequence."""
    return pytree.SequenceKey(index)


def tree_leaves(tree: Any) -> list[Any]:
    """List the items of nested tuples, lists and dicts."""
    return list(pytree.tree_leaves(tree))


def copy_guards(source: Any, target: Any) -> None:
    """Give the exported program `target` the checks that `source` makes of its inputs."""
    target._guards_code = source._guards_code


def verifier_error() -> Any:
    """Return the class of the error with which torch's verifier refuses an exported program."""
    from torch._export.verifier import SpecViolationError  # reading a .pt2 file does without this import

    return SpecViolationError


# ExecuTorch


def contains_xnnpack_delegate(graph: fx.GraphModule) -> bool:
    """Say whether ExecuTorch has lowered a part of the graph to XNNPACK."""
    from executorch.exir.memory_planning import _contains_xnnpack_delegate  # torch may be installed alone

    return bool(_contains_xnnpack_delegate(graph))
