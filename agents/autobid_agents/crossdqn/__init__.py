"""CrossDQN (Liao et al., 2022): scores each pattern of ad slots by the screen that it produces."""

from autobid_agents.crossdqn.method import CrossDQN

__all__ = ["CrossDQN"]
