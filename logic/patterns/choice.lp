% Which of some overlapping matches are replaced?
%
% benefit(Match, Nodes)     replacing it saves that many nodes
% part(Match, Node)
% edge(Before, After)       between nodes, where matches could form a cycle together

{ chosen(Match) } :- benefit(Match, _).
:- part(_, Node), 2 { chosen(Match) : part(Match, Node) }.

% Once fused, every part waits for all that any part waited for.
#edge (Before, After) : edge(Before, After).
#edge (Before, fused(Match)) : chosen(Match), part(Match, Node), edge(Before, Node), not part(Match, Before).
#edge (fused(Match), Node) : chosen(Match), part(Match, Node), edge(Node, _).

#maximize { Nodes, Match : chosen(Match), benefit(Match, Nodes) }.
#show chosen/1.
