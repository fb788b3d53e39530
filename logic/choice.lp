% Which of some overlapping matches are replaced?
%
% benefit(Match, Nodes)     replacing it saves that many nodes
% part(Match, Node)
% precedes(Match, Later)    once both are fused, the second waits for the first

{ chosen(Match) } :- benefit(Match, _).
:- part(_, Node), 2 { chosen(Match) : part(Match, Node) }.
#edge (Match, Later) : precedes(Match, Later), chosen(Match), chosen(Later).
#maximize { Nodes, Match : chosen(Match), benefit(Match, Nodes) }.
#show chosen/1.
