"""The behavior policies of the training data that agents collect under several constraints."""

from autobid_env.bidding.market.standard_data import STANDARD_DATA

_DUAL_SPEC = (
    "dual:budget_dual={},limit_dual={},budget_gain={},limit_gain={},integral={},horizon_offset={}"
)
BEHAVIOR_POLICIES = {
    "dual": _DUAL_SPEC.format(0.715, 0.986, 1.85, 14.8, 0.677, 0.475),
    "slow dual": _DUAL_SPEC.format(0.986, 0.624, 0.712, 10.5, 2.63, 1.2),
    "unpaced dual": _DUAL_SPEC.format(0.972, 0.488, 0.145, 15, 1.71, 0.338),
    "pacer": STANDARD_DATA["policies"]["pacer"],
    "random": STANDARD_DATA["policies"]["random"],
}
