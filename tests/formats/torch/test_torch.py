"""torch.export programs: in memory, and as .pt2 files."""

import lzma

import pytest
from support import ROOT, cli

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.graph import state_of

pytestmark = [pytest.mark.xdist_group("torch"), pytest.mark.filterwarnings("ignore")]
SHARED = sorted((ROOT.parent / "shared" / "data" / "models").glob("*.pt2.xz"))


@pytest.fixture(autouse=True, scope="module")
def late_imports(needs_torch):
    global torch, F, flex_attention, X, branches, exported, scribble, RandomProgram, assert_alike
    import torch
    import torch.nn.functional as F  # noqa: N812
    from torch.nn.attention.flex_attention import flex_attention
    from torch_examples import X, branches, exported, scribble
    from torch_random_programs import RandomProgram, assert_alike


@pytest.fixture(params=["memory", "file"])
def via(request, tmp_path):
    """Loads a program, and gives a way to get a program back from a graph."""

    def load(program, **options):
        if request.param == "memory":
            return pyanalyzer.load(program, **options)
        torch.export.save(program, tmp_path / "in.pt2")
        return pyanalyzer.load(tmp_path / "in.pt2", **options)

    def back(graph):
        if request.param == "memory":
            return graph.to_torch()
        graph.save(tmp_path / "out.pt2")
        return torch.export.load(tmp_path / "out.pt2")

    load.back = back
    return load


def ops(graph, relation="dead_node"):
    return [op.split(".")[1] for op in graph.query(f"{relation}(N), node_op(N, Op)")["Op"]]


def second_branch_result(m, x):
    return torch.cond(x.sum() > 0, lambda a: (a + 1, a[a > 1]), lambda a: (a * 2, a[a < 1]), (x,))[1] * 2


def without_grad(m, x):
    with torch.no_grad():
        y, _ = x + 1, x.exp()
        m.state.add_(x[0])
    return m.used(y)


def loop(m, x):
    def body(i, a):
        a.cos()
        return i + 1, a * 2

    x.sin()
    return torch.while_loop(lambda i, a: i < 3, body, (torch.tensor(0), x))[1]


CASES = {
    "a dead clone with a dead write": (lambda m, x: scribble(m, x), ["clone", "add_", "linear"]),
    "an unused result of cond": (lambda m, x: branches(m, x), ["cos", "exp", "mul"]),
    "a write through a view": (lambda m, x: [y := x * 2, y[0].t().zero_()][0], []),
    "a write through what may be a view": (
        lambda m, x: [y := x * 2, F.dropout(y, 0.1, False).zero_()][0],
        [],
    ),
    "a write to a cast copy": (lambda m, x: [y := x * 2, y.to(torch.int8).zero_()][0], []),
    "out": (lambda m, x: [y := torch.empty(4, 4), torch.add(x, 1, out=y)][0], []),
    "a write to the input": (lambda m, x: [x[0].neg_(), m.used.bias * 2][1], []),
    "a write to a buffer": (lambda m, x: [m.state.copy_(x[1].exp()), x * 2][1], []),
    "statistics": (lambda m, x: [F.batch_norm(x, m.state, m.spread, training=True), x * 2][1], []),
    "no statistics": (lambda m, x: [F.batch_norm(x, m.state, m.spread), x * 2][1], ["batch_norm"]),
    "an assertion": (lambda m, x: [torch._assert_async(x.sum() > -99), x * 2][1], []),
    "a draw": (lambda m, x: [torch.rand(3), x + torch.rand(4)][1], []),
    "no draw": (
        lambda m, x: [F.dropout(x, 0.5, False), F.scaled_dot_product_attention(x, x, x), x * 2][2],
        ["dropout", "scaled_dot_product_attention"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_liveness(name, via):
    function, dead = CASES[name]
    program = exported(function)
    graph = via(program)
    found = ops(graph)
    assert found == (["to", "zero_"] if "cast" in name else dead)
    pruned = graph.prune()
    assert not ops(pruned) and pruned.check(pruned.plan())
    for x in (X, -X):
        assert_alike(program, via.back(pruned), (x,))


@pytest.mark.parametrize(
    "function", [pytest.param(second_branch_result, marks=pytest.mark.slow), without_grad, loop]
)
def test_graphs_inside(function, via):
    program = exported(function)
    graph = via(program)
    pruned = graph.prune()
    assert pruned.changes.nodes
    assert graph.inference_report()["failures"] == [] and pruned.plan().arena_bytes
    for x in (X, -X):
        assert_alike(program, via.back(pruned), (x,))


def test_a_condition_does_not_overwrite_what_the_body_returns(via):
    graph = via(
        exported(lambda m, x: torch.while_loop(lambda a: a.exp().sum() < 99, lambda a: (a.abs(),), (x,))[0])
    )
    assert not graph.can_reuse("abs_1", "exp")
    offsets = {name.rpartition("/")[2]: at for name, at in graph.plan().frame()[["name", "offset"]].values}
    assert offsets["abs_1"] != offsets["exp"]


def test_the_graphs_of_an_unknown_operator_may_run_at_once():
    def function(m, x):
        x = x.expand(1, 1, 4, 4)
        return flex_attention(x, x, x, lambda score, *_: score.exp().sin())

    graph = pyanalyzer.load(exported(function))
    assert len(graph.query("may_repeat")) == 2 and graph.query("takes_turns").empty


def test_unused_parameters_go_and_buffers_stay(via):
    program = via.back(via(exported(scribble)).prune())
    assert sorted(program.state_dict) == ["state", "used.bias", "used.weight"]
    assert list(program.constants) == ["spread"]


def test_functional_programs_keep_their_updates(via):
    program = exported(
        lambda m, x: [m.state.add_(1), x.mul_(m.state.exp()), m.used(x), x.cos()][2:]
    ).run_decompositions()
    graph = via(program)
    assert ("exp", 16) in [(each.name, each.bytes) for each in graph.plan().tensors]
    cut = via.back(graph.prune(drop="addmm"))
    module, x = cut.module(), X.clone()
    torch.testing.assert_close(module(x), ((X * torch.e).cos(),))
    torch.testing.assert_close((x, module.state), (X * torch.e, torch.ones(4)))


def test_keep(via):
    graph = via(exported(lambda m, x: {"a": m.used(x.max(0)[0]).relu_(), "b": x.sin()}))
    names = graph.query('node_op(_N, "aten.max.dim"), node_output(_N, _, V)')["V"]
    torch.testing.assert_close(via.back(graph.prune(keep=names[::-1])).module()(X), tuple(X.max(0))[::-1])
    with pytest.raises(InputError, match="linear cannot be an output, since relu_ writes over it"):
        graph.prune(keep="linear")


def test_no_file_is_written_that_torch_cannot_load(via, tmp_path):
    graph = via(exported(lambda m, x: x[x > 0]))
    (name,) = graph.query('node_op(_N, "operator.ge"), node_output(_N, _, V)')["V"]
    with pytest.raises(InputError, match="torch cannot"):
        graph.prune(keep=name).save(tmp_path / "out.pt2")


def test_an_input_stays_even_if_unread(via):
    program = exported(lambda m, x: m.used.bias.exp() + x)
    (value,) = via.back(via(program).prune(keep="exp")).module()(X)
    assert value.shape == (4,)


def test_prune_from(via):
    program = exported(scribble)
    pruned = via(program).prune(start="linear")
    assert pruned.changes.initializers == ["p_spare_weight", "p_spare_bias"]
    assert_alike(program, via.back(pruned), (X,))


def test_symbolic_sizes(via):
    def function(m, x):
        return torch.cat([x, x])[::3].flatten(), x.nonzero()

    def sizes(program, **options):
        table = via(program, **options).shapes().set_index("value")
        return [
            table.loc[name, column] for name in ("flatten", "nonzero") for column in ("bytes", "most_bytes")
        ]

    program = exported(function, torch.ones(9, 4), {0: torch.export.Dim.AUTO})
    (name,) = state_of(via(program)).reasoner.model.dim_names()
    assert str(sizes(program)) == "[<NA>, <NA>, <NA>, <NA>]"
    with pytest.raises(InputError, match=f"the dim {name} has no size"):
        via(program).plan()
    assert sizes(program, dims={name: 100})[:2] == [67 * 16] * 2
    with pytest.raises(InputError, match=r"axis 0 of nonzero.* depends on the data"):
        via(program, dims={name: 100}).plan()
    assert sizes(program, dims={name: 100}, bounds={"nonzero[0]": 10})[3] == 160
    bounded = exported(lambda m, x: x.repeat(2, 1).sin(), dims={0: torch.export.Dim("n", min=3, max=50)})
    assert via(bounded).plan().tensors[0].bytes == 100 * 16
    with pytest.raises(InputError, match="of 3 to 50, and not 51"):
        via(bounded, dims=dict.fromkeys(state_of(via(bounded)).reasoner.model.dim_names(), 51)).plan()


def test_sizes_from_scale_factors(via):
    def function(m, x):
        wide = F.interpolate(x.t()[None], scale_factor=1.7)
        return wide, x.new_ones(torch.sym_int(x.shape[0] / 2.5))

    program = exported(function, torch.ones(20, 4), {0: torch.export.Dim.AUTO(min=10, max=50)})
    (name,) = state_of(via(program)).reasoner.model.dim_names()
    for size, dims in ((17, {name: 17}), (50, {})):
        found = via(program, dims=dims).shapes().set_index("value")["most_bytes"]
        wanted = [each.nbytes for each in function(None, torch.ones(size, 4))]
        assert list(found[["upsample_nearest1d", "new_ones"]]) == wanted


def test_a_number_among_the_inputs_is_a_dim(via):
    class Repeat(torch.nn.Module):
        def forward(self, x, times):
            return x.repeat(times, 1)

    program = torch.export.export(Repeat(), (X, 3), dynamic_shapes=(None, torch.export.Dim.DYNAMIC))
    assert via(program, dims=dict.fromkeys(map(str, program.range_constraints), 5)).plan().arena_bytes == 320


def test_views_in_plans(via):
    def function(m, x):
        base = x.exp()
        wide = base[0].expand(100, 4).sum(0)
        maybe = base.t().reshape(16)
        return wide, (x.sin().t() + x).cos(), maybe * 2

    graph = via(exported(function))
    plan = graph.plan()
    assert {"select", "expand", "t"} <= {view for view, _ in plan.views}
    assert max(each.bytes for each in plan.tensors) == 64
    assert "reshape" in [each.name for each in plan.tensors]
    assert not graph.can_reuse("sin", "exp")  # the reshape may still be a view of it
    assert not {"reshape", "t_1"} & {over for *_, over in plan.in_place}


def test_gaps_between_elements_get_memory(via):
    graph = via(exported(lambda m, x: torch.empty_strided((4, 4), (100, 1)).copy_(x).sum()))
    assert graph.plan().tensors[0].bytes == 304 * 4 and graph.check(graph.plan())


def test_reordering_respects_writes(via):
    def function(m, x):
        wide = [x.repeat(50, 1) + i for i in range(3)]
        before = m.state * 2
        m.state.add_(1)
        return sum(each.sum() for each in wide), before, m.state * 3

    program = exported(function)
    graph = via(program)
    reordered = graph.reordered()
    assert reordered.plan(keep_order=True).arena_bytes < graph.plan(keep_order=True).arena_bytes
    assert_alike(program, via.back(reordered), (X,))


HIDDEN_ALIASES = {
    "unflatten": lambda y: torch.ops.aten.unflatten_dense_tensors(y.view(-1), [y])[0],
    "flatten": lambda y: torch.ops.aten.flatten_dense_tensors([y]),
    "to_cpu": lambda y: torch.ops.aten._to_cpu([y])[0],
    "cast": lambda y: torch.ops.aten._cast_Float(y),
    "in no list": lambda y: torch.ops.aten.to_dense_backward(y, y),
}


@pytest.mark.parametrize("name", HIDDEN_ALIASES)
def test_a_write_through_an_alias_that_no_schema_states_stays(name, via):
    program = exported(lambda m, x: [y := x * 2, HIDDEN_ALIASES[name](y).add_(1)][0])
    torch.testing.assert_close(via.back(via(program).prune()).module()(X), X * 2 + 1)


def test_a_write_to_the_result_of_a_cleared_operator_goes():
    graph = pyanalyzer.load(exported(lambda m, x: [y := x * 2, m.used(y).add_(1), y.softmax(0).add_(1)][0]))
    assert ops(graph) == ["linear", "add_", "softmax", "add_"]


def test_a_node_that_may_fail_stays_behind_an_assertion_and_others_move(via):
    def function(m, x):
        table, wide = x.repeat(100, 1), x.repeat(200, 1)
        index = x[0].long()
        torch._assert_async((index < 400).all() & (x.repeat(900, 1).sum() < 1e9), "index too large")
        return table[index], wide.sum()

    reordered = via.back(via(exported(function)).reordered())
    names = [node.name for node in reordered.graph.nodes]
    assert names != [node.name for node in exported(function).graph.nodes]
    with pytest.raises(RuntimeError, match="index too large"):
        reordered.module()(X + 1000)


def test_reordering_allows_for_one_tensor_as_two_inputs():
    class Twice(torch.nn.Module):
        def forward(self, x, y):
            before = y.repeat(100, 1)
            x.add_(x.repeat(200, 1).sum())
            return before

    program, both = torch.export.export(Twice(), (X.clone(), X.clone())), X.clone()
    reordered = pyanalyzer.load(program).reordered().to_torch()
    torch.testing.assert_close(reordered.module()(both, both), X.repeat(100, 1))


def test_tied_weights_count_once(via):
    class Tied(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first = self.second = torch.nn.Parameter(torch.ones(4, 4))
            self.row = torch.nn.Parameter(self.first.data[1])

        def forward(self, x):
            return x @ self.first @ self.second, x + self.row, x.sin()

    graph = via(torch.export.export(Tied(), (X,)))
    assert graph.analyze()["model"]["initializer_bytes"] == graph.plan().outside["weights"] == 64
    assert graph.prune(keep="add").changes.weight_bytes == 0
    assert graph.prune(keep="sin").changes.weight_bytes == 64


def test_a_graph_module_keeps_its_hooks():
    module = exported(scribble).module()
    module.register_forward_pre_hook(lambda _, inputs: inputs[0] + 1)
    module.register_forward_hook(lambda _, inputs, keywords, output: output * 2, with_kwargs=True)
    graph = pyanalyzer.load(module)
    torch.testing.assert_close(graph.prune().to_torch()(X), module(X))
    with pytest.raises(InputError, match="remove that hook"):
        graph.prune(keep="linear")


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 40), marks=pytest.mark.slow)], ids=str)
def test_random_programs(seeds, via):
    removed = 0
    for seed in seeds:
        program = torch.export.export(RandomProgram(seed), (X.clone(), X * 2))
        graph = via(program)
        pruned = graph.prune()
        removed += len(pruned.changes.nodes)
        for result in (pruned, graph.reordered()):
            assert_alike(program, via.back(result), (X, X * 2))
    assert removed > len(seeds)


def test_a_file_and_a_program_give_the_same_facts(tmp_path):
    program = exported(
        lambda m, x: [
            branches(m, x).to(torch.float16),
            x.clone(memory_format=torch.contiguous_format).split(2),
            torch.ones(2, device="cpu"),
        ]
    )
    torch.export.save(program, tmp_path / "a.pt2")
    for relation in (
        "node_op",
        "node_input",
        "node_attribute",
        "value_shape",
        "value_dtype",
        "output_aliases",
    ):
        assert (
            pyanalyzer.load(program)
            .query(relation)
            .equals(pyanalyzer.load(tmp_path / "a.pt2").query(relation))
        ), relation


def test_other_libraries_operators_stay():
    @torch.library.custom_op("pyanalyzer_test::note", mutates_args=())
    def note(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    note.register_fake(torch.empty_like)
    graph = pyanalyzer.load(
        exported(lambda m, x: [note(x), torch.ops._c10d_functional.all_reduce(x, "sum", "0"), x * 2][2])
    )
    assert graph.prune().changes.kept_unknown == {"pyanalyzer_test.note.default": ["note"]} and not ops(graph)


def test_patterns(via):
    graph = via(
        exported(
            lambda m, x: [
                (x.exp() + x).softmax(0),
                x.add(x.exp(), alpha=2).softmax(0),
                (x + x.exp()).softmax(1),
            ]
        )
    )
    for pattern, roots in (
        (lambda m, x: (x + x.exp()).softmax(0), ["softmax"]),
        (lambda m, x: x.exp().add(x, alpha=2).softmax(0), []),
    ):
        program = pyanalyzer.load(exported(pattern)).prune().to_torch()
        assert [each.root for each in graph.match(program)] == roots


@pytest.mark.slow
def test_commands_fact_folders_batches_and_audits(tmp_path):
    (tmp_path / "zoo").mkdir()
    torch.export.save(exported(scribble), path := tmp_path / "zoo" / "m.pt2")
    graph = pyanalyzer.load(path)
    graph.save_facts(tmp_path / "facts")
    assert pyanalyzer.load(tmp_path / "facts").analyze()["liveness"] == graph.analyze()["liveness"]
    assert "Removed 3 nodes" in cli("prune", path, "-o", tmp_path / "out.pt2.xz").stdout
    run = pyanalyzer.run_batch(
        path.parent, tmp_path / "run", analyses=["liveness", "plan"], write=["pruned"], jobs=1
    )
    assert run.summary[["status", "dead_nodes", "arena_bytes"]].to_numpy().tolist() == [["ok", 3, 64]]
    (tmp_path / "my.dl").write_text('op_has_effect("aten.clone.default").')
    audit = pyanalyzer.audit_rules(tmp_path / "my.dl", "default", path, cache=tmp_path / "cache", jobs=1)
    assert audit.is_risky and audit.changes[0].rewrites[0].new == ["clone"]


@pytest.mark.slow
@pytest.mark.parametrize("source", SHARED, ids=lambda path: path.name)
def test_reference_models(source, tmp_path):
    (tmp_path / "m.pt2").write_bytes(lzma.decompress(source.read_bytes()))
    program, graph = torch.export.load(tmp_path / "m.pt2"), pyanalyzer.load(source)
    assert graph.analyze()["liveness"]["unknown_operators"] == {}
    graph.prune().save(tmp_path / "out.pt2")
    for pruned in (torch.export.load(tmp_path / "out.pt2"), pyanalyzer.load(program).prune().to_torch()):
        assert_alike(program, pruned, *program.example_inputs)
