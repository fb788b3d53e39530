% Which of some overlapping matches are replaced?
%
% benefit(Match, Nodes)     replacing the match saves that many nodes
% part(Match, Node)         the node is part of the match
% edge(Before, After)       an edge between nodes, given only where matches could form a cycle together

{ chosen(Match) } :- benefit(Match, _).

% No node is in two chosen matches.
:- part(_, Node), 2 { chosen(Match) : part(Match, Node) }.

% The result must have no cycle. Once a match is fused, every part waits for all that any part waited for.
#edge (Before, After) : edge(Before, After).
#edge (Before, fused(Match)) : chosen(Match), part(Match, Node), edge(Before, Node), not part(Match, Before).
#edge (fused(Match), Node) : chosen(Match), part(Match, Node), edge(Node, _).

#maximize { Nodes, Match : chosen(Match), benefit(Match, Nodes) }.
#show chosen/1.
