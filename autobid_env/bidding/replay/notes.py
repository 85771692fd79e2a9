"""The caveats that are printed with a replay's results."""

from autobid_env.bidding.replay.config import ReplayConfig
from autobid_env.bidding.replay.episodes import EpisodeIndex
from autobid_env.bidding.replay.ranges import format_dates


def make_notes(config: ReplayConfig, index: EpisodeIndex) -> tuple[str, ...]:
    log, traits = index.log, index.traits
    notes = [log.summarize(), "Rivals do not react."]
    if index.partial_days:
        dates = " and ".join(format_dates(index.partial_days))
        notes.append(f"Partial days are left out: {dates}.")
    if config.split == "all":
        notes.append("Training days are played too: score a tuned policy with split=test.")
    if traits.has_only_wins:
        notes.append("The log has only wins, so it cannot show what a higher bid would buy.")
        if traits.has_unknown_prices:
            notes.append("Nor can it show what a lower one would: each logged bid is the price.")
    elif traits.has_unknown_prices:
        notes.append(
            f"Unknown prices are drawn from a fitted model (price_seed={config.price_seed}), and "
            "the intervals include its uncertainty."
        )
    if traits.repeated_bids.on_losses:
        notes.append("Prices of lost auctions that do not exceed the bid are taken as unknown.")
    if index.pricing != "gsp":
        auctions = "Auctions are" if index.pricing == "first-price" else "Some auctions are"
        if config.bid_shading:
            notes.append(f"{auctions} first price. Bids are shaded, as fitted before split_at.")
        else:
            hint = "" if log.has_all_bids else ": see bid_shading"
            notes.append(f"{auctions} first price, and bid shading is off{hint}.")
    if index.runs_auctions:
        notes.append("Exposure and conversions are drawn, from the reach and the values.")
    elif "conversion" not in log.roles:
        notes.append("Conversions are drawn from the values, not read from the log.")
    elif not traits.has_lost_outcomes:
        notes.append("Conversions of auctions that the log lost are drawn from the values.")
    if index.calibration:
        notes.append(index.calibration.describe())
    if config.roas:
        is_predicted = index.ranges["has_predicted_revenue"].all()
        worth = "each row's worth" if is_predicted else "the mean worth"
        notes.append(f"Scores count revenue, and bids use {worth}.")
    return tuple(filter(None, notes))
