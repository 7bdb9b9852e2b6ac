"""RLlib's form of an environment for several agents."""

from ray.rllib.env.multi_agent_env import MultiAgentEnv

from tests.compat.subjects.envs import Count


class Counts(MultiAgentEnv):
    def __init__(self):
        super().__init__()
        self.agents = self.possible_agents = [0, 1]
        self.games = {agent: Count() for agent in self.agents}
        self.observation_spaces = {a: game.observation_space for a, game in self.games.items()}
        self.action_spaces = {agent: game.action_space for agent, game in self.games.items()}
