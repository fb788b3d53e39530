"""The derived relations that checking and planning read."""

GEOMETRY = ("occupant",)
CHECK = (
    *("plan_fault", "total_fault", "plan_clash", "in_the_way", "clash_reason", "unlisted_in_place"),
    *("keeps_turn", "runs_in_parallel", "occupant", "needed_by", "lasts", "goes_round", "linked"),
    *("op_normalises", "value_most_bytes"),
)
PLAN = (
    *CHECK,
    *("arena_value", "planned_view", "used_from", "used_until", "there_before", "runs", "is_compiled"),
    *("planned_option", "plan_refused", "outside_arena", "is_window", "tied_bytes", "may_run_in_place"),
    *("starts_after", "ends_by", "on_chain", "takes_turns"),
)
REPLAN = (*PLAN, "loosely_placed")
"""What keeps a model's own plan safe through an edit."""
