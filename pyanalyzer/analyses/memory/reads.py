"""Every derived relation that this package reads.

The modules ask for these groups, each in one run of the engine. CHECK, PLAN and REPLAN gather them, so that a
batch knows which rules its stored results depend on.
"""

# Answering a question about reuse.
REUSE_ALLOWED = ("may_reuse",)
REUSE_OBSTACLES = ("reuse_refused", "reuse_blocked", "reuse_cure")
ALIAS_LINKS = ("linked",)

# Checking a plan.
GEOMETRY = ("occupant",)
NORMALISATIONS = ("op_normalises",)
TURNS = ("keeps_turn",)
MOVED_EFFECTS = ("out_of_turn",)
FAULTS = ("plan_fault", "total_fault")
CLASHES = ("plan_clash", "in_the_way")
CLASH_REASONS = ("clash_reason", "lasts", "there_before", "unlisted_in_place")
LAST_USES = ("needed_by",)
CLASH_INTERVALS = ("runs_in_parallel", "lasts", "goes_round", *GEOMETRY, *LAST_USES)

# Making a plan.
BLOCKS = ("arena_value", "planned_view", "used_from", "used_until", "there_before", "lasts")
FIXED_ORDER = ("keeps_node_order",)
PLANNER = (
    *BLOCKS,
    *TURNS,
    "runs",
    "runs_in_parallel",
    *FIXED_ORDER,
    "makes_only_stated_views",
    "planned_option",
    "plan_refused",
    "outside_arena",
    "is_window",
    "arena_input",
)
IN_PLACE = ("may_run_in_place",)
CLOCKS = ("starts_after", "ends_by", "on_chain", "takes_turns", *IN_PLACE)
TIED_WEIGHTS = ("tied_bytes",)

# Sharing an input's memory with an output.
SHARING = ("share_refused", "shared_after", "shared_origin", "shared_how")
SHARING_ORDER = ("shared_too_early",)
SHARE_CANDIDATES = ("share_candidate",)

# Keeping a model's own plan safe through an edit.
OWN_PLAN = ("stores_only_offsets",)
LOOSE_VALUES = ("loosely_placed",)

REUSE = (*REUSE_ALLOWED, *REUSE_OBSTACLES, *ALIAS_LINKS)
CHECK = (
    *NORMALISATIONS,
    *TURNS,
    *MOVED_EFFECTS,
    *FAULTS,
    *CLASHES,
    *CLASH_REASONS,
    *CLASH_INTERVALS,
    *ALIAS_LINKS,
    "value_most_bytes",  # given by shape inference, so it brings in the rules that inference reads
)
PLAN = (*CHECK, *PLANNER, *CLOCKS, *TIED_WEIGHTS)
REPLAN = (*PLAN, *OWN_PLAN, *LOOSE_VALUES)
