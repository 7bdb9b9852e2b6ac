"""A torch policy that is plain enough for a `PolicyMap` to stash by its fast path."""

import torch


class Player(torch.nn.Linear):
    def __init__(self, number):
        super().__init__(2, 1)
        self.name = f"player {number}"
        torch.nn.init.constant_(self.weight, number)
        self.optimizer = torch.optim.SGD(self.parameters(), lr=0.5, momentum=0.5)
        self.learn()

    def learn(self):
        """Takes 0.5 from each weight the first time, and 0.75 the second."""
        self.optimizer.zero_grad()
        self(torch.ones(2)).sum().backward()
        self.optimizer.step()
