"""The derived relations that simplifying reads."""

from pyanalyzer.analyses.prune import reads as prune

BEFORE_NUMBERING = ("stored_constant", "unique_value", "passed_through")
"""What says how to number the values."""
OUTLOOK = ("open_node", "returned_twin", "sequence_reader", "fold_refused", "scale_refused")
"""What explains the edits, and what is left after them."""
WATCHED = (
    "known_value",
    "uniform_value",
    "fixed_bytes",
    "unreadable_value",
    "shadowed_value",
    "keeps_shape",
    "keeps_dtype",
    "restores_axes",
    "composed_permutation",
    "composed_axes",
    "constant_target",
    "absolute_target",
    "sequence_sizes",
    "sequence_position",
    "shape_piece",
    "scale_axis",
)
"""The given relations in which a changed row brings its nodes into view in the next round."""
WATCHED_DERIVED = ("oversized_weight",)
"""The derived relations of which the same holds, since they rest on all of the model."""
EDITS = (
    "replaced_value",
    "takes_name",
    "copied_value",
    "folded_value",
    "lifted_constant",
    "needless_node",
    "composed_transpose",
    "composed_unsqueeze",
    "unpacked_sequence",
    "assembled_shape",
    "skipped_reshape",
    "retargeted_reshape",
    "inlined_branch",
)
"""What one round does. A round with none of these acts on `absorbed_scale`."""
ALL = (*BEFORE_NUMBERING, *OUTLOOK, *WATCHED_DERIVED, *EDITS, "absorbed_scale", *prune.EDITS)
"""All that simplifying needs, with its pruning."""
