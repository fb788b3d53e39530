% Generates the facts of every well-formed graph with a given nesting.
% Nodes are numbered in the order in which they start.
%
% node(Node)  node_scope(Node, Graph)  subgraph(Owner, Role, Graph)  branch_graph/1  loop_graph/1  function_graph/2
% node_op(Owner, Op)       for the one node with graphs, if there is one
% operator(Op)  label(Label)  shape(Shape)  usual(Op)  usual_shape(Shape)  extra(Relation)
%
% Value 0 is the input and value 1 a weight. Node N makes value N + 2, and the last value is a parameter.

model_input(0).
initializer(1).
node_output(Node, 0, Node + 2) :- node(Node).
value(0..1).
value(Value) :- node_output(_, _, Value).
value(Value) :- graph_parameter(_, _, Value).
graph(Graph) :- subgraph(_, _, Graph).

graph_parameter(Graph, 0, Nodes + 2) :- graph(Graph), not branch_graph(Graph), Nodes = #count { Node : node(Node) }.
value_scope(Value, Graph) :- graph_parameter(Graph, _, Value).
parameter_slot(Graph, 0, 0) :- graph_parameter(Graph, _, _).
result_port(Graph, 0, 0) :- graph(Graph).
result_carried(Graph, 0, 0) :- loop_graph(Graph).

% A function sees only its own values; other graphs also see what came before their owner.
lies(Node, Graph) :- node_scope(Node, Graph).
lies(Node, main) :- node(Node), not node_scope(Node, _).
siblings(Before, After) :- lies(Before, Graph), lies(After, Graph), Before < After.
given(main, 0..1).
given(Graph, Value) :- value_scope(Value, Graph).
given(Graph, Value) :- subgraph(Owner, _, Graph), not function_graph(Graph, _), sees(Owner, Value).
sees(Node, Value) :- lies(Node, Graph), given(Graph, Value).
sees(Node, Before + 2) :- siblings(Before, Node).
holds(Graph, Value) :- given(Graph, Value).
holds(Graph, Node + 2) :- lies(Node, Graph).

1 { node_op(Node, Op) : operator(Op) } 1 :- node(Node), not subgraph(Node, _, _).
{ node_input(Node, Slot, Value) : sees(Node, Value) } 1 :- node(Node), Slot = 0..1.
:- node_input(Node, 1, _), not node_input(Node, 0, _).
:- subgraph(Owner, _, _), not node_input(Owner, 0, _).
:- subgraph(Owner, _, Graph), function_graph(Graph, _), node_input(Owner, 1, _).
1 { graph_result(Graph, 0, Value) : holds(Graph, Value) } 1 :- graph(Graph).
1 { model_output(Value) : holds(main, Value) }.

1 { value_shape(Value, Shape) : shape(Shape) } 1 :- value(Value).
{ control_edge(Before, After) } :- siblings(Before, After).
{ node_stream(Node, (1; -1)) } 1 :- node(Node).
{ output_aliases(Node, 0, 0); node_writes(Node, 0) } :- node_input(Node, 0, _), not subgraph(Node, _, _).

{ pinned_value(Value) } :- extra(pinned_value), holds(main, Value).
{ kept_value(Value) } :- extra(kept_value), holds(main, Value).
{ dropped_output(Value) } :- extra(dropped_output), model_output(Value), not kept_value(_).
{ cut_start(Node) } :- extra(cut_start), node(Node).
{ new_input(Value) } :- extra(new_input), value(Value).
{ declared_in_place(Op) } :- extra(declared_in_place), node_op(_, Op).
{ value_annotation(Value, 1) } :- extra(value_annotation), holds(main, Value), Value != 1.
{ node_batch(Node, Label) : label(Label) } 1 :- extra(node_batch), node(Node).
{ possible_view(Node + 2, Value) } :-
    extra(possible_view), node_input(Node, 0, Value), not subgraph(Node, _, _), not output_aliases(Node, 0, 0).
{ draws_random(Node) } :- extra(draws_random), node(Node), not subgraph(Node, _, _).
{ opaque_node(Node) } :- extra(opaque_node), node(Node), not subgraph(Node, _, _).
{ event(Before, After) : siblings(Before, After) } 1 :- extra(sends_event).
sends_event(Before, 0) :- event(Before, _).
awaits_event(After, 0) :- event(_, After).

% What Python works out from the streams of a model.
node_place(Node, Node) :- node(Node).
on_stream(Node, 1) :- node_stream(Node, 1).
on_stream(Node, 0) :- node(Node), not node_stream(Node, _).
stream_next(Before, After) :-
    siblings(Before, After), on_stream(Before, Stream), on_stream(After, Stream),
    not on_stream(Between, Stream) : siblings(Before, Between), Between < After.
stream_next_anywhere(Before, After) :-
    on_stream(Before, Stream), on_stream(After, Stream), Before < After,
    not on_stream(Between, Stream) : Between = Before + 1 .. After - 1.
is_sequential :- on_stream(_, Stream), on_stream(Node, Stream) : node(Node).

% Prefer the graph that is easiest to read: one input per node, one output, and little else.
#minimize {
    2, bare, Node : node(Node), not node_input(Node, 0, _);
    1, second, Node : node_input(Node, 1, _);
    1, weight, Node : node_input(Node, _, 1);
    1, unusual, Node : node_op(Node, Op), not usual(Op);
    1, shape, Value : value_shape(Value, Shape), not usual_shape(Shape);
    3, output, Value : model_output(Value);
    1, given, Value : model_output(Value), Value < 2;
    3, control, Before, After : control_edge(Before, After);
    3, stream, Node : node_stream(Node, _);
    3, alias, Node : output_aliases(Node, _, _);
    3, write, Node : node_writes(Node, _);
    3, pinned, Value : pinned_value(Value);
    3, kept, Value : kept_value(Value);
    3, dropped, Value : dropped_output(Value);
    3, start, Node : cut_start(Node);
    3, fed, Value : new_input(Value);
    3, kernel, Op : declared_in_place(Op);
    3, annotated, Value : value_annotation(Value, _);
    3, labelled, Node : node_batch(Node, _);
    3, view, Value : possible_view(Value, _);
    3, random, Node : draws_random(Node);
    3, opaque, Node : opaque_node(Node);
    3, event : event(_, _)
}.
