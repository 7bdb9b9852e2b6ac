"""tensorboardX's writer, which RLlib and Tune install."""

from tensorboardX import SummaryWriter

from registry import Registrar
from snapshot.adapters.tensorboard.writer import adapt_writer

adapt_writer(Registrar("snapshot.tensorboardx"), SummaryWriter, folder="logdir")
