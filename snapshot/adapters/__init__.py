"""The built-in adapters, one module a library. Each is imported only once its library is in use."""

from registry.index import wake_with

_LIBRARIES = {
    "ray": "ray",
    "stdlib.asyncio": "asyncio",
    "stdlib.files": "io",
    "stdlib.logging": "logging",
    "stdlib.shared_memory": "multiprocessing.shared_memory",
    "stdlib.threading": "threading",
    "stdlib.values": "builtins",
    "stdlib.weakref": "weakref",
    "tensorboard.tensorboardx": "tensorboardX",
    "torch": "torch",
    "torch_compile": "torch._dynamo",
    "dataloader.iterators": "torch.utils.data",
    "dataloader.stateful": "torchdata.stateful_dataloader",
    "tensorboard.torch": "torch.utils.tensorboard",
    "arrow": "pyarrow",
    "polars": "polars",
    "cpprb.buffers": "cpprb",
    "gymnasium.array_conversion": "gymnasium.wrappers.array_conversion",
    "gymnasium.atari": "ale_py.env",
    "gymnasium.box2d": "gymnasium.envs.box2d",
    "gymnasium.ezpickle": "gymnasium",
    "gymnasium.mujoco": "gymnasium.envs.mujoco",
    "gymnasium.pygame": "pygame",
    "gymnasium.pygame_fonts": "pygame",
    "gymnasium.vector": "gymnasium",
    "optuna": "optuna",
    "pymoo": "pymoo.algorithms.soo.nonconvex.cmaes",
    "pymunk": "pymunk",
    "rllib.algorithm": "ray.rllib",
    "rllib.impala": "ray.rllib.algorithms.impala.impala_learner",
    "rllib.learners": "ray.rllib",
    "rllib.members": "ray.rllib",
    "rllib.multi_agent": "ray.rllib",
    "rllib.runners": "ray.rllib",
    "sb3": "stable_baselines3",
    "tensordict": "tensordict",
    "torchrl": "torchrl.data",
    "wandb": "wandb",
}

for _module, _library in _LIBRARIES.items():
    wake_with(_library, f"{__name__}.{_module}")
