"""Programs with control flow for the tests of ExecuTorch, and ways to lower and run them."""

import torch
from executorch import exir
from executorch.exir.memory_planning import Verifier
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.runtime import Runtime
from functorch.experimental import control_flow
from torch._higher_order_ops import scan
from torch.fx.passes.infra.pass_base import PassResult


def initial_contents_pass(buffer):
    """Without this pass, the runtime leaves a buffer that the program writes uninitialised."""
    return InitializedMutableBufferPass([buffer])


def lowered(program, algorithm, **options):
    config = exir.ExecutorchBackendConfig(memory_planning_pass=MemoryPlanningPass(algorithm), **options)
    return exir.to_edge(
        program, compile_config=exir.EdgeCompileConfig(_check_ir_validity=False)
    ).to_executorch(config)


def outputs(manager, *calls):
    method = Runtime.get().load_program(manager.buffer).load_method("forward")
    return [[each.clone() for each in method.execute(inputs)] for inputs in calls]


def verify(manager):
    """The number of pairs of tensors that share memory."""
    program = manager.exported_program()
    return Verifier(program.graph_module, True, True, True, program.graph_signature).verify_storage_reuse()


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.wide, self.narrow = torch.nn.Linear(8, 64), torch.nn.Linear(64, 8)
        self.register_buffer("total", torch.zeros(8))

    def forward(self, x):
        early = x.sin()
        y = self.narrow(self.wide(x).relu().view(-1, 64))
        y = torch.cond(x.sum() > 0, lambda a: (a.exp() + 1).log(), lambda a: a.cos() * a, (y,))
        self.total.add_(x.sum(0))
        return [y + early + self.total]


def branch(x, limit, operand):
    return torch.cond(x.sum() > limit, lambda v: (v + 1).sin() * v, lambda v: (v * 3).cos() - v, (operand,))


def in_a_row(x):
    first, second = branch(x, 0, x), branch(x, 1, x * 2)
    return first + second + branch(x, -1, first)


def nested(x):
    def outer(v):
        return branch(v, 1, v) - branch(v, 2, v.exp())

    return torch.cond(x.sum() > 0, outer, lambda v: branch(v, -1, v), (x,)) + branch(x, 0, x.tanh())


def between_maps(x):
    first = branch(x, 0, x)
    rows = control_flow.map(lambda row, other: branch(row, 0, row) * branch(row, 1, other[0]), x, first)
    return first + rows + control_flow.map(lambda row: row.exp() + row, rows)


def between_scans(x):
    def step(state, row):
        return branch(row, 0, state) + row, (state.view(2, 2) * 2).sum(0)

    first = branch(x, 0, x)
    state, rows = scan(step, x[0].cos(), first)
    return first + state + rows.sum() + scan(step, state, x)[0]


def viewed_result(x):
    return branch(x, 0, x).view(-1).exp() + branch(x, 1, x * 2).view(-1)


def viewed_operand(x):
    return control_flow.map(lambda row, other: other.view(4, 3).sum(1) + row, x, x.exp())


def drop_slices(module):
    """A pass that drops slices of everything, so that a branch can return a tensor which it did not make."""
    for graph in (each.graph for each in module.modules()):
        for node in [each for each in graph.nodes if "slice_copy" in each.name]:
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)
    return PassResult(module, True)


def returned_operand(x):
    same = torch.cond(x.sum() > 0, lambda v: torch.slice_copy(v, 0, 0, 3), lambda v: v + 1, (x.exp(),))
    return (x.sin() + x.cos() * x.tanh()).view(-1) + same.view(-1)


def one_result_twice(x):
    def twice(v):
        made = v.exp()
        return made, torch.slice_copy(made, 0, 0, 3)

    one, other = torch.cond(x.sum() > 0, twice, lambda v: (v + 1, v * 2), (x,))
    return branch(x, 1, x).view(-1) + one.view(-1) - other.view(-1) * 3
