"""The planner bidder. `method.py` trains it with torch, and `policy.py` runs it without torch."""
