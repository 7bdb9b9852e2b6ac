import neat

from snapshot.testing import assert_resumes

GENES = {
    f"{gene}_{setting}": value
    for gene in ("bias", "response", "weight")
    for setting, value in {
        "init_mean": 0,
        "init_stdev": 1,
        "min_value": -5,
        "max_value": 5,
        "mutate_power": 0.5,
        "mutate_rate": 0.7,
        "replace_rate": 0.1,
        "init_type": "gaussian",
    }.items()
}
SETTINGS = {
    "NEAT": {
        "fitness_criterion": "max",
        "fitness_threshold": 1,
        "pop_size": 20,
        "reset_on_extinction": True,
        "no_fitness_termination": True,
    },
    "DefaultGenome": {
        **GENES,
        **{
            f"{part}_{change}_prob": 0.3
            for part in ("conn", "node")
            for change in ("add", "delete")
        },
        **{f"activation_{key}": "tanh" for key in ("default", "options")},
        **{f"aggregation_{key}": "sum" for key in ("default", "options")},
        **{f"{gene}_mutate_rate": 0.01 for gene in ("activation", "aggregation", "enabled")},
        **{f"enabled_rate_to_{state}_add": 0 for state in ("true", "false")},
        "enabled_default": True,
        "compatibility_disjoint_coefficient": 1,
        "compatibility_weight_coefficient": 0.5,
        "feed_forward": True,
        "initial_connection": "full_direct",
        "single_structural_mutation": False,
        "structural_mutation_surer": "default",
        "num_inputs": 2,
        "num_hidden": 0,
        "num_outputs": 1,
    },
    "DefaultSpeciesSet": {"compatibility_threshold": 3},
    "DefaultStagnation": {"species_fitness_func": "max", "max_stagnation": 9, "species_elitism": 1},
    "DefaultReproduction": {"elitism": 1, "survival_threshold": 0.3, "min_species_size": 2},
}


def evaluate(genomes, config):
    for _, genome in genomes:
        (output,) = neat.nn.FeedForwardNetwork.create(genome, config).activate([0.5, -1])
        genome.fitness = -abs(output - 0.3)


def observe(population):
    return [
        (key, list(genome.nodes), [(c.key, c.weight) for c in genome.connections.values()])
        for key, genome in population.population.items()
    ]


def test_a_population(tmp_path):
    lines = []
    for section, settings in SETTINGS.items():
        lines += [f"[{section}]", *(f"{key} = {value}" for key, value in settings.items())]
    (tmp_path / "config").write_text("\n".join(lines))
    kinds = (neat.DefaultGenome, neat.DefaultReproduction, neat.DefaultSpeciesSet)
    config = neat.Config(*kinds, neat.DefaultStagnation, tmp_path / "config")
    assert_resumes(lambda: neat.Population(config), lambda one: one.run(evaluate, 1), observe)
