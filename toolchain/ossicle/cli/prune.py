"""ossicle prune"""

from ossicle.cli import options, training_options
from ossicle.support import extras


def prune(
    model: options.Model,
    data: training_options.Data,
    noise: training_options.Noise = None,
    rooms: training_options.Rooms = None,
    out: training_options.RunFolder = None,
    ratio: options.Prune = None,
    steps: training_options.Steps = None,
    batch: training_options.Batch = None,
    sensor: training_options.Sensor = None,
    trust_pairs: training_options.TrustPairs = False,
    body_channel: training_options.BodyChannel = None,
    devices: training_options.Devices = 1,
    nodes: training_options.Nodes = 1,
) -> None:
    """Remove a trained model's quietest channels and fine-tune what is left. Prints the run folder."""
    extras.require("train", "ossicle prune")
    from ossicle.training import runs

    sources = runs.TrainingSources(data, noise or (), sensor, trust_pairs, body_channel, rooms or ())
    machines = runs.Machines(devices, nodes)
    pruned = runs.prune(model, sources, out, ratio=ratio, steps=steps, batch=batch, machines=machines)
    if runs.is_first_process():
        print(pruned.folder)
