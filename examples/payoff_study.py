"""Find out whether a market of pacers is stable, under each of two pricing rules."""

import typer

import autobid_env

POLICIES = {
    "pacer": "pacer",
    "pid": "pid",
    "truthful": "constant:ratio=1",
    "shaded": "constant:ratio=0.8",
}


def main(episodes: int = 96, impressions: int = 500_000, workers: int = 1):
    for pricing in ("gsp", "first-price"):
        table = autobid_env.estimate_payoffs(
            POLICIES, episodes=episodes, workers=workers, pricing=pricing, impressions=impressions
        )
        deviation, gain = table.exploitability["pacer"]
        print(table, end="\n\n")
        if gain.low > 0:
            print(f"{pricing}: a seat among pacers gains {gain.mean:.2f} as {deviation}.\n")
        else:
            print(f"{pricing}: no listed policy gains significantly among pacers.\n")


if __name__ == "__main__":
    typer.run(main)
